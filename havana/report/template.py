"""The report's template, with its styles and scripts."""

from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from havana.common.names import format_truncated_list
from havana.common.output_files import REPORT_MARKER
from havana.metrics.scores import MIN_CLASS_VENUES, MIN_VENUES
from havana.report.formatting import format_count, format_distance
from havana.report.privacy import MIN_VISITORS
from havana.report.scores import MIN_BIN_VENUES
from havana.report.totals import DEFAULT_COLOUR, TARGET_PRECISION

ASSETS, LEAFLET = files("havana.report") / "assets", files("xstatic.pkg.leaflet") / "data"
# They form one module, in this order.
SCRIPTS = (
    *("common", "data", "url_state", "charts", "filters", "map_layers", "map", "search"),
    *("venue_panel", "decisions", "download", "review_lists", "review_table", "review_actions", "main"),
)


def load_template() -> Template:
    loader = PackageLoader("havana.report", "assets/templates")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {
        "format_count": format_count,
        "format_distance": format_distance,
        "format_truncated_list": format_truncated_list,
        "format_integer": "{:,}".format,
        "format_percent": "{:.0%}".format,
    }
    stylesheets = LEAFLET / "leaflet.css", ASSETS / "styles" / "page.css", ASSETS / "styles" / "explorer.css"
    constants = {
        "MIN_VISITORS": MIN_VISITORS,
        "MIN_VENUES": MIN_VENUES,
        "MIN_CLASS_VENUES": MIN_CLASS_VENUES,
        "MIN_BIN_VENUES": MIN_BIN_VENUES,
        "TARGET_PRECISION": TARGET_PRECISION,
        "DEFAULT_COLOUR": DEFAULT_COLOUR,
        "REPORT_MARKER": Markup(REPORT_MARKER),
        "STYLESHEET": Markup("\n".join(path.read_text("utf-8") for path in stylesheets)),
        "LEAFLET_SCRIPT": Markup((LEAFLET / "leaflet.js").read_text("utf-8").partition("//# sourceMappingURL")[0]),
        "PAGE_SCRIPT": Markup("\n".join((ASSETS / "scripts" / f"{name}.js").read_text("utf-8") for name in SCRIPTS)),
    }
    return environment.get_template("report.html", globals=constants)
