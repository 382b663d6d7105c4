"""The tile server of the report's street map."""

import re
from typing import Self

from pydantic import Field, field_validator, model_validator

from havana.config.base import ConfigSection

DEFAULT_URL = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"
URL_PATTERN = re.compile(r"(https?://(?:\{s\}\.)?[a-z0-9.-]+(?::\d+)?)/(?:[^\s{}]|\{(?:[xyzr]|-y)\})+", re.ASCII)


class BasemapConfig(ConfigSection):
    """The `basemap` section. The report requests tiles only after the reader's click."""

    url: str | None = DEFAULT_URL  # null offers no street map
    attribution: str = "© OpenStreetMap contributors"
    max_zoom: int = Field(default=19, ge=1, le=24)  # of the server. The report enlarges tiles beyond it

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is not None and not (URL_PATTERN.fullmatch(url) and all(part in url for part in ("{z}", "{x}", "y}"))):
            raise ValueError("write it as https://host/{z}/{x}/{y}.png, with a host in lower case")
        return url

    @model_validator(mode="after")
    def _check_attribution(self) -> Self:
        if self.url not in (None, DEFAULT_URL) and "attribution" not in self.model_fields_set:
            raise ValueError("basemap.attribution is required if basemap.url is set")
        return self

    @property
    def origin(self) -> str | None:
        """The scheme, host and port of `url`, as a source of a Content Security Policy."""
        match = URL_PATTERN.fullmatch(self.url or "")
        return match[1].replace("{s}", "*") if match else None
