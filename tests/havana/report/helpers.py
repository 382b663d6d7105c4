"""Creates prediction runs, and parses the data and text of a report."""

import base64
import json
import re
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from havana.config.basemap import BasemapConfig
from havana.data.labels import Labelling, read_labels
from havana.data.views import Views
from havana.inference.prediction_run import PredictionRun
from havana.inference.predictions import build_prediction_table, read_venue_columns
from havana.inference.review_lists import select_venues_to_label
from havana.report.attributions import decode_log_odds
from havana.report.explain import format_explanation
from havana.report.influence import compute_attributions
from havana.report.page import render_report
from havana.runtime.distributed import DistributedContext
from havana.training.ensemble import train_model
from havana.training.model_files import open_model
from tests.havana.view_copies import copy_views

FORMAT_1_DIRECTORY = Path(__file__).parents[2] / "formats" / "1"
MARKUP = "</script><b>x<!--$$\\a$$ {{ 1 }} \x1b[31m"  # HTML, TeX, Jinja and terminal syntax
SPECIAL_NAMES = [f"Markup {MARKUP}", "Joe's Café Straße", "مَقْهَى 24", "Łódź Ωδός", "ﾗｰﾒﾝ屋"]


def create_run(model, views_directory, metrics=None, mask_metres=None):
    views = Views.open(views_directory, model.views)
    labels = read_labels(views, model.classes)
    probabilities = model.predict(views, labels, "pyarrow", DistributedContext())
    venues = read_venue_columns(views, Labelling(), mask_metres)
    predictions = build_prediction_table(venues, probabilities, model.classes, model.calibration)
    return PredictionRun(views, labels, predictions, mask_metres, Labelling(), model, metrics)


def train_and_create_run(views_directory, config):
    views = Views.open(views_directory, config.views)
    model = train_model(views, read_labels(views), config, DistributedContext())
    return create_run(model, views_directory, model.metrics)


def create_format_1_run(model_name, directory, **column_functions):
    """Predict with a stored model on a copy of its 94 venues in `directory`. See `copy_views` for the functions."""
    views_directory = copy_views(FORMAT_1_DIRECTORY / "views", directory / "views", **column_functions)
    return create_run(open_model(FORMAT_1_DIRECTORY / model_name), views_directory)


def attribute_run(run, loader=None):
    return compute_attributions(run, loader or run.model.create_loader(run.views, "pyarrow", DistributedContext()))


def render_run(run, private, basemap=None):
    loader = run.model.create_loader(run.views, "pyarrow", DistributedContext())
    label_next = select_venues_to_label(run, loader)
    return render_report(run, attribute_run(run, loader), label_next, basemap or BasemapConfig(), private)


def explain_id(run, venue_id):
    return format_explanation(run, attribute_run(run), venue_id)


def explain_influences(run, venue_index):
    """Return the log-odds of each source for one venue."""
    return decode_log_odds(attribute_run(run).table["influences"][venue_index].as_py())


def parse_embedded_json(html, name):
    return json.loads(re.search(f'id="{name}-data">(.*?)</script>', html)[1])


def decompress_elements(html):
    """Return the content of the compressed script elements: the venue data, then the batches of explanations."""
    texts = re.findall('<script type="text/plain"[^>]*>(.*?)</script>', html)
    return [json.loads(zlib.decompress(base64.b64decode(text))) for text in texts]


def expand_html(html):
    """Return `html` followed by all that is compressed in it, for a search of the whole content."""
    return html + json.dumps(decompress_elements(html), ensure_ascii=False)


def parse_venues(html):
    """Return one row per embedded venue, with the fields of its explanation."""
    data, *batches = decompress_elements(html)
    columns, names = data["venues"], parse_embedded_json(html, "name")
    venues = pd.DataFrame({"venue_id": names["ids"], "name": names["names"], "users": columns["visitor_counts"]})
    for axis in ("latitude", "longitude"):
        venues[axis] = np.cumsum(columns[f"{axis}_deltas"]) / 1e6
    return venues.join(pd.concat(map(pd.DataFrame, batches or [{}]), ignore_index=True))


def extract_text(html):
    """Return the visible text before any script runs, with normalized whitespace."""
    return " ".join(re.sub("<[^>]*>", " ", html[html.index("<body>") : html.index("</main>")]).split())
