from dataclasses import replace

import numpy as np
import pytest
import torch

from havana.runtime.distributed import DistributedContext
from havana.schema import EDGE_VALUES
from havana.training.batch_loader import BatchLoader
from tests.havana.report.helpers import attribute_run, create_run, explain_influences
from tests.havana.view_copies import copy_views


def remove_calibration_and_weights(model):
    return replace(model, calibration=None, class_weights=[1] * len(model.classes))


def create_loader(run):
    network_type = type(run.model.members[0].network)
    return BatchLoader(network_type, run.model.statistics, run.views, "pyarrow", DistributedContext())


def assert_influences_sum_to_log_odds(run, venue_index, member):
    """The expected sum is the predicted log-odds, minus those of the member's class prior."""
    probabilities = np.array([run.predictions[f"p_{name}"][venue_index].as_py() for name in run.model.classes])
    log_ratios, top_class = np.log(probabilities / member.network.class_shares.numpy()), probabilities.argmax()
    expected = log_ratios[top_class] - np.delete(log_ratios, top_class).mean()
    assert sum(explain_influences(run, venue_index)) == pytest.approx(expected, abs=0.031)


def test_labelled_venue_is_explained_by_member_that_held_it_out(run, markup_views):
    uncalibrated_run = create_run(remove_calibration_and_weights(run.model), markup_views)
    for member in run.model.members:
        held_out_indices = np.flatnonzero(run.labels.given & ~member.was_trained_on(run.labels.keys))
        assert_influences_sum_to_log_odds(uncalibrated_run, held_out_indices[0], member)


def test_influences_without_labels_match_second_prediction_pass(run, markup_views, tmp_path):
    config = run.model.config.model_copy(update={"balance": 0})
    model = replace(remove_calibration_and_weights(run.model), members=run.model.members[:1], config=config)
    unlabelled_views = copy_views(markup_views, tmp_path / "views", category=lambda venues: [None] * len(venues))
    unlabelled_run = create_run(model, unlabelled_views)
    for venue_index in (0, 500, 1000):
        assert_influences_sum_to_log_odds(unlabelled_run, venue_index, model.members[0])


@pytest.mark.parametrize("view", EDGE_VALUES)
def test_view_contributes_zero_without_neighbours_and_follows_their_labels(run, view):
    network, loader = run.model.members[0].network.eval(), create_loader(run)
    source_index = network.contribution_sources.index(view)

    def gather_inputs(visible_labels):
        return next(loader.iterate_inputs(network, run.labels.known, loader.prepare_arrays(network, visible_labels)))[1]

    visible_labels = run.labels.mask_targets(run.labels.known)[:, None]
    inputs, key = gather_inputs(visible_labels), f"{view}_residuals"
    isolated_inputs = inputs | {f"{view}_mask": torch.zeros_like(inputs[f"{view}_mask"])}
    assert not network.compute_contributions(isolated_inputs)[0, :, source_index].any()

    class_0_inputs = inputs | {key: gather_inputs(np.zeros_like(visible_labels))[key]}
    gains = (network.compute_contributions(class_0_inputs) - network.compute_contributions(inputs))[0, :, :, 0]
    gains = gains.mean(dim=0)[:-1]  # the area reads the labels of `nearby` too
    assert gains.argmax() == source_index


def test_unlabelled_venue_is_explained_by_mean_of_all_members(run):
    venue_index = np.flatnonzero(~run.labels.given)[0]
    single_runs = [replace(run, model=replace(run.model, members=[member])) for member in run.model.members]
    expected = np.mean([explain_influences(each, venue_index) for each in single_runs], axis=0)
    assert explain_influences(run, venue_index) == pytest.approx(expected, abs=0.011)


def test_distributed_loader_gives_same_explanations_without_other_ranks(run):
    loader = create_loader(run)
    loader.context = DistributedContext(rank=0, world_size=2)
    assert attribute_run(run, loader) == attribute_run(run)
    assert loader.context.world_size == 2
