"""The classes that a model predicts, and the phrases that describe them."""

from functools import cache
from pathlib import Path

import numpy as np
import yaml

from havana.common.names import format_truncated_list, normalize_category
from havana.common.taxonomy import Taxonomy
from havana.config.settings import Config
from havana.data.labels import Labelling, Labels, read_labels
from havana.data.views import Views
from havana.errors import log
from havana.training.transfer.base_models import open_base_models

LABELS_PER_CLASS = 50  # with fewer on average, a class that no label shows may still be common
MAX_NEW_CLASS_FRACTION = 0.2  # of the labels. With more, they are of another scheme than the base model's


def read_training_labels(
    views: Views, config: Config, labelling: Labelling, hidden: np.ndarray | None = None
) -> Labels:
    """Return `read_labels` under the classes to train.

    These are --classes, or else the classes of the labels. If there are few labels, and nearly all belong to the
    classes of the taxonomy or of the base model, all of those are added.
    """
    if config.classes:
        return read_labels(views, list(config.classes), labelling, hidden)
    labels = read_labels(views, None, labelling, hidden)
    if not config.allows_transfer or labels.known.sum() > LABELS_PER_CLASS * len(labels.classes):
        return labels
    if labelling.taxonomy:
        all_classes = set(labelling.taxonomy.values()) - {""}
    else:
        all_classes = set(open_base_models(views, config)[0].classes)
    spellings = {normalize_category(name): name for name in all_classes}
    new_classes = [name for name in labels.classes if normalize_category(name) not in spellings]
    new_count = np.isin(labels.targets, [labels.classes.index(name) for name in new_classes]).sum()
    if new_count > MAX_NEW_CLASS_FRACTION * labels.known.sum():
        return labels
    if new_classes:
        log.warning(
            "warning: the labels add classes to those of the base model: %s.", format_truncated_list(new_classes)
        )
    spellings |= {normalize_category(name): name for name in labels.classes}
    return read_labels(views, sorted(spellings.values()), labelling, hidden)


def describe_classes(classes: list[str], taxonomy: Taxonomy | None) -> list[list[str]]:
    """Return the phrases of each class: the package's for one of its 7 classes or else its name, and the taxonomy's."""
    keys = list(map(normalize_category, classes))
    phrases = {key: list(_read_descriptions().get(key, [key.replace("_", " ")])) for key in keys}
    for name, class_name in (taxonomy or {}).items():
        phrases.get(normalize_category(class_name), []).append(name)
    return [list(dict.fromkeys(phrases[key])) for key in keys]


@cache
def _read_descriptions() -> dict[str, list[str]]:
    descriptions = yaml.safe_load(Path(__file__).with_name("class_descriptions.yaml").read_bytes())
    return {normalize_category(name): text.split(", ") for name, text in descriptions.items()}
