"""The havana-plus network: a label-free trunk, plus evidence from the neighbours' labels and prior probabilities."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from havana.config.models import MAX_ATTENDED_NEARBY, HavanaPlusConfig, ModelConfig
from havana.config.settings import ViewsConfig
from havana.data.labels import NO_LABEL
from havana.data.views import Views
from havana.models.base import Inputs, Statistics, VenueArrays, VenueNetwork, compute_cross_entropy_loss, look_up_venues
from havana.models.layers.label_evidence import LabelEvidence, NeighbourLabels, compute_label_residuals
from havana.models.layers.linear_discriminant import LinearDiscriminant
from havana.models.layers.neighbour_block import KERNEL_COUNT, NeighbourBlock, NeighbourFeatures
from havana.models.layers.noisy_features import NoisyFeatures
from havana.models.layers.stacked_linear import StackedLinear
from havana.models.layers.stacked_noise import StackedDropout, StackedNoise
from havana.models.plus.edges import AREA_KERNEL_COUNT, EDGE_CHANNELS, compute_area_kernels, encode_edges
from havana.models.plus.features import (
    FEATURE_OFFSET,
    MAX_SAMPLE_VENUES,
    PROFILE_WIDTH,
    build_venue_features,
    compute_feature_statistics,
    count_features,
)
from havana.runtime.random_state import sample_uniform_like
from havana.schema import EDGE_VALUES, NO_VENUE

VIEWS = list(EDGE_VALUES)
NO_DECAY_SUFFIXES = ("bias", "importance", "shared", "smoothing")


class HavanaPlus(VenueNetwork):
    table = "venue_rows"
    columns = ("venues", *(f"{view}_{suffix}" for view in VIEWS for suffix in ("venues", "edges")))
    uses_prior_probabilities = has_name_head = is_stackable = True
    contribution_sources = ("own", *VIEWS, "area")
    build_venue_features = staticmethod(build_venue_features)
    encode_labels = staticmethod(compute_label_residuals)

    def __init__(self, config: HavanaPlusConfig, views: ViewsConfig, class_count: int, feature_count: int) -> None:
        super().__init__(config, views, class_count)
        self.blocks = nn.ModuleList(
            NeighbourBlock(EDGE_CHANNELS[view], PROFILE_WIDTH, config.heads, config.view_channels, config.profile_noise)
            for view in VIEWS
        )
        self.profile_noise = StackedNoise(config.profile_noise)
        self.view_score = StackedLinear(config.view_channels, 1)
        self.features = NoisyFeatures(feature_count, config.feature_dropout, config.feature_noise)
        self.from_features = StackedLinear(self.features.out_channels, config.channels)
        self.from_views = StackedLinear(len(VIEWS) * config.view_channels, config.channels)
        self.dropout = StackedDropout(config.dropout)
        self.head = StackedLinear(config.channels, class_count)
        nn.init.zeros_(self.head.weight)
        self.first_guess = LinearDiscriminant(feature_count, class_count)  # gives the prior probabilities
        self.evidence = LabelEvidence(len(VIEWS) * (KERNEL_COUNT + config.heads) + AREA_KERNEL_COUNT, class_count)

    @classmethod
    def from_statistics(
        cls, config: HavanaPlusConfig, views: ViewsConfig, class_count: int, statistics: Statistics
    ) -> Self:
        return cls(config, views, class_count, count_features(statistics))

    @staticmethod
    def compute_statistics(views: Views, config: ModelConfig) -> Statistics:
        return compute_feature_statistics(views)

    def fit_closed_form(self, features: np.ndarray, targets: np.ndarray) -> None:
        venues = np.flatnonzero(targets != NO_LABEL)
        venues = venues[:: len(venues) // MAX_SAMPLE_VENUES + 1]
        self.first_guess.fit(
            torch.from_numpy(features[venues, FEATURE_OFFSET:]), torch.from_numpy(targets[venues]).long()
        )

    def compute_prior_probabilities(self, features: Tensor) -> Tensor:
        return self.first_guess(features[:, FEATURE_OFFSET:])

    def gather_inputs(self, rows: Inputs, arrays: VenueArrays) -> Inputs:
        """No neighbour list contains the venue itself, and labels propagate one hop, so it never receives its own."""
        inputs = {"features": look_up_venues(arrays.features, rows["venues"][:, 0])}
        for view in VIEWS:
            neighbours = rows[f"{view}_venues"]
            attended = neighbours[:, : _get_attended_limit(view)]
            inputs |= {
                f"{view}_mask": neighbours != NO_VENUE,
                f"{view}_edges": rows[f"{view}_edges"],
                f"{view}_features": look_up_venues(arrays.features[:, :FEATURE_OFFSET], attended),
                f"{view}_residuals": look_up_venues(arrays.labels, neighbours),
                f"{view}_priors": look_up_venues(arrays.priors, neighbours),
            }
        return inputs

    def compute_logits(self, inputs: Inputs) -> Tensor:
        return self._compute_full_and_trunk_logits(inputs)[0]

    def forward(self, inputs: Inputs, targets: Tensor) -> Tensor:
        """Return the loss with an auxiliary term for the trunk, which must also work on views with few labels."""
        full_loss, trunk_loss = (
            compute_cross_entropy_loss(logits, targets) for logits in self._compute_full_and_trunk_logits(inputs)
        )
        return full_loss + self.config.trunk_loss * trunk_loss

    def compute_contributions(self, inputs: Inputs) -> Tensor:
        """Return terms that add up to the logits minus the log class frequencies.

        A view's term is its label evidence plus the effect of its neighbours on its embedding, so it is 0 without
        neighbours. The remainder is attributed to the venue's own features.
        """
        profile, neighbours = self._get_profile(inputs), [_encode_view(view, inputs) for view in VIEWS]
        embeddings, attention, edge_attention = self._embed_views(profile, neighbours)
        empty_lists = [
            NeighbourFeatures(kernels[:, :, :0], attributes[:, :, :0], profiles[:, :0])
            for kernels, attributes, profiles in neighbours
        ]
        isolated_embeddings, _, _ = self._embed_views(profile, empty_lists)
        view_weights = (self.head.get_weights() @ self.from_views.get_weights()).unflatten(2, (len(VIEWS), -1))
        trunk_terms = torch.einsum("mnvs,mcvs->vmcn", (embeddings - isolated_embeddings) * attention, view_weights)
        evidence_terms, logit_scale = self.evidence.decompose_by_view(
            self._list_neighbour_labels(inputs, neighbours, edge_attention),
            self._expand_attention(attention),
            self._get_class_frequencies(),
        )
        own_term = self._compute_trunk_logits(inputs, embeddings * attention) - trunk_terms.sum(dim=0)
        terms = torch.cat([own_term[None], trunk_terms, torch.zeros_like(own_term)[None]]) * logit_scale
        terms[1:] += evidence_terms  # the area, which is last, has no term in the trunk
        return terms.permute(1, 3, 0, 2)

    def has_weight_decay(self, parameter_name: str) -> bool:
        return not parameter_name.startswith("blocks") and not parameter_name.endswith(NO_DECAY_SUFFIXES)

    def _compute_full_and_trunk_logits(self, inputs: Inputs) -> list[Tensor]:
        neighbours, frequencies = [_encode_view(view, inputs) for view in VIEWS], self._get_class_frequencies()
        embeddings, attention, edge_attention = self._embed_views(self._get_profile(inputs), neighbours)
        trunk_logits = self._compute_trunk_logits(inputs, embeddings * attention)
        neighbour_labels = self._list_neighbour_labels(inputs, neighbours, edge_attention)
        logits = self.evidence(trunk_logits, neighbour_labels, self._expand_attention(attention), frequencies)
        return [(each.mT + frequencies.log()[:, None])[:, :, None] for each in (logits, trunk_logits)]

    def _get_class_frequencies(self) -> Tensor:
        return self.class_shares.view(-1, self.class_count)

    def _get_profile(self, inputs: Inputs) -> Tensor:
        return self.profile_noise(inputs["features"][:, :PROFILE_WIDTH].expand(self.member_count, -1, -1))

    def _embed_views(self, profile: Tensor, neighbours: list[NeighbourFeatures]) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Return the views' embeddings, the attention over the views, and each view's attention over its edges.

        The shapes of the first two are (members, venues, views, view_channels) and (members, venues, views, 1).
        """
        outputs = [block(profile, view) for block, view in zip(self.blocks, neighbours, strict=True)]
        embeddings = torch.stack([embedding for embedding, _ in outputs], dim=2)
        scores = self.view_score(embeddings.flatten(1, 2)).unflatten(1, embeddings.shape[1:3])
        return embeddings, scores.softmax(dim=2) * len(VIEWS), [attention for _, attention in outputs]

    def _compute_trunk_logits(self, inputs: Inputs, embeddings: Tensor) -> Tensor:
        """Return shape (members, classes, venues)."""
        hidden = self.from_features(self.features(inputs["features"][:, FEATURE_OFFSET:])).relu_()
        return self.head(self.dropout(hidden + self.from_views(embeddings.flatten(2)))).mT

    def _list_neighbour_labels(
        self, inputs: Inputs, neighbours: list[NeighbourFeatures], edge_attention: list[Tensor]
    ) -> list[NeighbourLabels]:
        """Return the labels of each view, and of the area. In training, each venue drops a random fraction of them."""
        area_kernels = compute_area_kernels(inputs["nearby_edges"], inputs["nearby_mask"])
        no_attention = area_kernels.new_empty(len(area_kernels), self.member_count, 0, area_kernels.shape[2])
        rates = self.config.label_dropout * sample_uniform_like(area_kernels[:, :1, :1]) if self.training else None
        return [
            NeighbourLabels(
                kernels,
                attention,
                inputs[f"{view}_residuals"][:, : kernels.shape[2]],
                inputs[f"{view}_priors"][:, : kernels.shape[2]],
                None if rates is None else sample_uniform_like(kernels[:, :1]) >= rates,
            )
            for view, kernels, attention in zip(
                [*VIEWS, "nearby"],
                [*(view.kernels for view in neighbours), area_kernels],
                [*edge_attention, no_attention],
                strict=True,
            )
        ]

    def _expand_attention(self, attention: Tensor) -> Tensor:
        """Repeat each view's attention for its edge weight channels. The channels of the area get 1."""
        per_channel = attention.expand(-1, -1, -1, KERNEL_COUNT + self.config.heads).flatten(2)
        return pad(per_channel, (0, AREA_KERNEL_COUNT), value=1).mT.contiguous()


def _get_attended_limit(view: str) -> int | None:
    return MAX_ATTENDED_NEARBY if view == "nearby" else None


def _encode_view(view: str, inputs: Inputs) -> NeighbourFeatures:
    """Return the label-free inputs of a view's block, which all members share."""
    names, features, limit = EDGE_VALUES[view], inputs[f"{view}_features"], _get_attended_limit(view)
    values = inputs[f"{view}_edges"].unflatten(1, (-1, len(names)))[:, :limit]
    edges = dict(zip(names, values.permute(2, 0, 1).contiguous(), strict=True))
    edges["venue_users"] = inputs["features"][:, PROFILE_WIDTH:FEATURE_OFFSET]
    edges["neighbour_users"] = features[:, :, PROFILE_WIDTH]
    kernels, attributes = encode_edges(view, edges, inputs[f"{view}_mask"][:, :limit])
    return NeighbourFeatures(kernels, attributes, features[:, :, :PROFILE_WIDTH])
