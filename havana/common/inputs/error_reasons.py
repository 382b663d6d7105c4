"""Rewrites an error message for summary.json, because the path of an input file may hold a user id."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from havana.common.inputs.listing import list_inputs
from havana.errors import CommandError, UserError, translate_os_errors

EXAMPLE_MARKER = "For example"  # precedes the values of rejected rows


@contextmanager
def add_redacted_reason(inputs: Sequence[str]) -> Iterator[None]:
    """Give a `CommandError` of the block a `reason` without the values and the file names below `inputs`."""
    try:
        with translate_os_errors():
            yield
    except CommandError as error:
        error.reason = str(error).partition(EXAMPLE_MARKER)[0].rstrip()
        if isinstance(error, UserError):  # during an outage, a listing would only delay the exit
            error.reason = _replace_paths_by_aliases(error.reason, inputs)
        error.reason = _truncate_at_unlisted_path(error.reason, inputs)
        raise


def _replace_paths_by_aliases(text: str, inputs: Sequence[str]) -> str:
    with suppress(Exception):  # the listing may be what has failed
        for file in reversed(list_inputs(inputs).files):  # a longer path precedes its prefix
            if (path := str(file.path)) in text:  # an archive's member follows in parentheses
                text = file.alias.join(re.split(rf"{re.escape(path)}(?!/)(?: \(.*\))?", text))
    return text


def _truncate_at_unlisted_path(text: str, inputs: Sequence[str]) -> str:
    """Cut `text` where a path continues below a directory of `inputs`, other than as one of them is written."""
    for address in inputs:
        directory = re.split(r"[^/]*[*?[]", address)[0].rstrip("/")
        forms = [directory.partition("://")[2]] if "://" in directory else [str(Path(directory).resolve()), directory]
        for form in filter(None, forms):
            tail = re.escape(address[len(directory) :].lstrip("/"))
            if match := re.search(rf"{re.escape(form)}/(?!{tail}(?: |$))", text):
                text = f"{text[: match.end()]}… See the log."
    return text
