import shutil

import pytest

from havana.config.settings import Config
from havana.data.views import Views
from tests.havana.report.helpers import MARKUP, SPECIAL_NAMES, render_run, train_and_create_run
from tests.havana.view_copies import add_unvisited_venues, copy_named_views, copy_views


@pytest.fixture(scope="session")
def markup_views(sample_views, tmp_path_factory):
    """The sample views, with MARKUP in every venue id and as one category."""
    return copy_views(
        sample_views,
        tmp_path_factory.mktemp("markup") / "views",
        venue_id=lambda venues: "id:" + venues.venue_id + ":" + MARKUP,
        category=lambda venues: venues.category.replace("Food", MARKUP),
    )


@pytest.fixture(scope="session")
def run(markup_views):
    config = Config(havana_plus={"transfer": False, "folds": 3, "members": 3, "min_steps": 40, "max_steps": 40})
    return train_and_create_run(markup_views, config)


@pytest.fixture(scope="session")
def venues(run):
    """The predictions of `run`, with each venue's `users` and `hours`."""
    return run.predictions.to_pandas().join(run.views.read_venues("users", "hours").to_pandas())


@pytest.fixture(scope="session")
def html(run):
    return render_run(run, private=False)


@pytest.fixture(scope="session")
def named_views(markup_views, tmp_path_factory):
    """`markup_views` with 40 unvisited venues and a kept column. The most visited venues have the SPECIAL_NAMES."""
    venues = Views.open(markup_views).read_venues("venue_id", "users").to_pandas()
    names = dict(zip(venues.nlargest(len(SPECIAL_NAMES), "users").venue_id, SPECIAL_NAMES, strict=True))
    directory = add_unvisited_venues(shutil.copytree(markup_views, tmp_path_factory.mktemp("unvisited") / "views"), 40)
    return copy_named_views(
        directory,
        directory.with_name("named_views"),
        name=lambda rows: rows.venue_id.map(names).fillna("Place #" + rows.venue_index.astype(str) + "#"),
        address=lambda rows: ["1 Kept Street"] * len(rows),
    )


@pytest.fixture(scope="session")
def named_run(named_views):
    config = Config(
        text_encoder="none", havana_plus={"transfer": False, "folds": 2, "members": 2, "min_steps": 5, "max_steps": 5}
    )
    return train_and_create_run(named_views, config)
