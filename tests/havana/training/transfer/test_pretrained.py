"""The variants of the pretrained model, and the rule that none predicts where it has seen labels."""

from dataclasses import replace

import numpy as np
import pytest

from havana.config.settings import Config
from havana.data.training_areas import find_venues_in_training_area
from havana.data.views import Views
from havana.runtime.distributed import DistributedContext
from havana.training.transfer.base_models import PRETRAINED_DIRECTORY, open_base_models
from tests.havana.view_copies import copy_views


@pytest.fixture(scope="module")
def variants(sample_views):
    return open_base_models(Views.open(sample_views), Config())


def test_package_data_is_small_and_holds_no_venue(variants):
    assert sum(path.stat().st_size for path in PRETRAINED_DIRECTORY.rglob("*.*")) < 20e6
    assert not any(len(member.seen) for model in variants for member in model.members)
    assert not any(name.startswith(("names.", "labelled_venues.")) for model in variants for name in model.statistics)


@pytest.mark.parametrize(
    ("latitude", "longitude", "excluded_areas"),
    [
        (40.75, -73.99, {"new-york"}),
        (34.05, -118.24, {"california"}),
        (36.11, -115.17, {"california"}),
        (-6.91, 107.61, {"bandung"}),
        (33.52, -86.81, {"other-states"}),
        (48.86, 2.35, set()),
    ],
)
def test_first_usable_variant_excludes_the_area(variants, sample_views, tmp_path, latitude, longitude, excluded_areas):
    coordinates = {"latitude": lambda rows: [latitude] * len(rows), "longitude": lambda rows: [longitude] * len(rows)}
    views = Views.open(copy_views(sample_views, tmp_path / "views", **coordinates))
    usable = next(model for model in variants if not find_venues_in_training_area(views, model.statistics).any())
    assert set(variants[0].trained_on["areas"]) - set(usable.trained_on["areas"]) == excluded_areas


def test_each_venue_gets_the_logits_of_its_own_variant(variants, sample_views):
    views = Views.open(sample_views)

    def compute_base_logits(base_models):
        model = replace(variants[0], base_models=base_models)
        return model.create_loader(views, "pyarrow", DistributedContext()).features[:-1, -7:]

    in_california = views.read_venues("state")["state"].to_numpy() == "CA"
    from_all_areas, from_variants = compute_base_logits(variants[:1]), compute_base_logits(variants)
    assert not from_all_areas[in_california].any()
    assert from_variants.any(axis=1).all()
    np.testing.assert_array_equal(from_variants[~in_california], from_all_areas[~in_california])
