"""HMRM (Chen et al.): a joint factorisation of four mobility matrices, and an SVM on the venue embeddings."""

from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.svm import LinearSVC

from havana.config.models import HmrmConfig
from havana.data.labels import NO_LABEL, compute_venue_hashes
from havana.data.matrices import read_adjacency_matrix, read_user_matrices, read_venue_hours
from havana.data.venue_identity import match_training_keys
from havana.data.views import Views
from havana.errors import UserError
from havana.models.base import ClosedFormModel, Statistics
from havana.runtime.distributed import DistributedContext
from havana.runtime.random_state import get_thread_seed

Matrix: TypeAlias = np.ndarray | sparse.sparray
TOLERANCE = 1e-3  # the iteration stops once the relative change of the context embeddings is smaller
MARGIN_SCALE = 3  # converts SVM margins, which are about -1 and 1, to logits
ABSENT_CLASS_MARGIN = -10


class Hmrm(ClosedFormModel):
    config: HmrmConfig

    @staticmethod
    def compute_statistics(views: Views, config: HmrmConfig) -> Statistics:
        """Return the venue embeddings, sorted by key. They are stored, as a new factorisation has another basis."""
        hours = read_venue_hours(views)
        observed_to_expected = hours * hours.sum() / np.outer(hours.sum(axis=1), hours.sum(axis=0)).clip(min=1)
        venue_venue_pmi = read_adjacency_matrix(views, "cooccurrence", "pmi")
        venue_hour_pmi = np.log(observed_to_expected.clip(min=1))
        factors = factorise_matrices(*read_user_matrices(views), venue_venue_pmi, venue_hour_pmi, config)
        embeddings = np.hstack([factors["target"], factors["context"]])
        embeddings = (embeddings - embeddings.mean(axis=0)) / (embeddings.std(axis=0) + 1e-9)
        keys = compute_venue_hashes(views)
        order = keys.argsort()
        return {"keys": keys[order], "embeddings": embeddings[order].astype(np.float32)}

    @staticmethod
    def build_venue_features(views: Views, statistics: Statistics, context: DistributedContext) -> np.ndarray:
        keys = match_training_keys(views, compute_venue_hashes(views), statistics)
        indices = np.searchsorted(statistics["keys"][:-1], keys)
        if new_count := (statistics["keys"][indices] != keys).sum():
            raise UserError(
                f"hmrm has embeddings only for the venues of its training views, and {new_count:,} venues in "
                f"{views.directory} are new. Train it on these views."
            )
        return np.pad(statistics["embeddings"][indices], [(0, 1), (0, 0)])

    def fit_closed_form(self, features: np.ndarray, targets: np.ndarray) -> None:
        is_labelled = targets != NO_LABEL
        hyperplanes = np.zeros((self.class_count, features.shape[1] + 1), np.float32)  # the last column is the bias
        hyperplanes[:, -1] = np.where(np.isin(range(self.class_count), targets), 0, ABSENT_CLASS_MARGIN)
        if len(np.unique(targets[is_labelled])) > 1:
            svm = LinearSVC(C=self.config.svm_c, dual=False, tol=1e-3, random_state=get_thread_seed())
            svm.fit(features[is_labelled], targets[is_labelled])
            fitted = np.column_stack([svm.coef_, svm.intercept_])
            hyperplanes[svm.classes_] = fitted if len(fitted) > 1 else np.vstack([-fitted, fitted])
        self.fitted_arrays = {"planes": hyperplanes}

    def predict_probabilities(self, features: np.ndarray, venues: np.ndarray, labels: np.ndarray) -> np.ndarray:
        hyperplanes = self.fitted_arrays["planes"]
        return softmax(MARGIN_SCALE * (features[venues] @ hyperplanes[:, :-1].T + hyperplanes[:, -1]), axis=1)


def factorise_matrices(
    user_venue: Matrix, user_hour: Matrix, venue_venue: Matrix, venue_hour: Matrix, config: HmrmConfig
) -> dict[str, np.ndarray]:
    """Minimise the objective in docs/baselines.md by alternating least squares, without densifying a sparse matrix.

    Returns U, V, H, T, C, S and F under the keys user, venue, hour, target, context, slot and factor.
    """
    rng, (venue_count, hour_count) = np.random.default_rng(0), venue_hour.shape
    venue, hour = rng.random((venue_count, config.factors)), rng.random((hour_count, config.factors))
    context = rng.normal(size=(venue_count, config.dimensions))
    slot = rng.normal(size=(hour_count, config.dimensions))
    venue_weight, hour_weight, identity = config.weight, 1 - config.weight, np.eye(config.factors)

    def solve_ridge(*terms: tuple[float, Matrix, np.ndarray]) -> np.ndarray:
        """Return the X that minimises the sum of weight * |matrix - X basis'|² over `terms`, plus the L2 penalty."""
        gram = sum(weight * basis.T @ basis for weight, _, basis in terms) + config.l2 * np.eye(terms[0][2].shape[1])
        return sum(weight * (matrix @ basis) for weight, matrix, basis in terms) @ np.linalg.inv(gram)

    for _ in range(config.sweeps):
        previous_context = context
        user = solve_ridge((venue_weight, user_venue, venue), (hour_weight, user_hour, hour)).clip(min=0)
        factor = solve_ridge((venue_weight, venue.T, context), (hour_weight, hour.T, slot))
        venue = solve_ridge((venue_weight, user_venue.T, user), (venue_weight, context @ factor.T, identity)).clip(0)
        hour = solve_ridge((hour_weight, user_hour.T, user), (hour_weight, slot @ factor.T, identity)).clip(min=0)
        target = solve_ridge((venue_weight, venue_venue, context), (hour_weight, venue_hour, slot))
        context = solve_ridge((venue_weight, venue_venue.T, target), (venue_weight, venue, factor))
        slot = solve_ridge((hour_weight, venue_hour.T, target), (hour_weight, hour, factor))
        if np.linalg.norm(context - previous_context) <= TOLERANCE * np.linalg.norm(previous_context):
            break
    return {
        "user": user,
        "venue": venue,
        "hour": hour,
        "target": target,
        "context": context,
        "slot": slot,
        "factor": factor,
    }
