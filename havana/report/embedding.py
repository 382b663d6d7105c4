"""Encodes data for the script elements of the report. NumPy arrays become lists."""

import base64
import zlib

import orjson
from markupsafe import Markup

COMPRESSION_LEVEL = 5


def serialize_json(value: object) -> Markup:
    """Escape `<`, so that no string can close the enclosing script element."""
    return Markup(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode().replace("<", "\\u003c"))


def compress_json(value: object) -> Markup:
    """Return the Base64 of the zlib stream of `value`, for `decompressJson` in data.js."""
    content = zlib.compress(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY), COMPRESSION_LEVEL)
    return Markup(base64.b64encode(content).decode())
