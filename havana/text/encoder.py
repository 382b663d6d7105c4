"""Locates, downloads and runs a pretrained Transformer encoder in the Hugging Face layout."""

import hashlib
import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from tqdm import tqdm

from havana.errors import CommandError, UserError, log

CONFIG, TOKENIZER, WEIGHTS = REQUIRED_FILES = "config.json", "tokenizer.json", "model.safetensors"
POOLING = "1_Pooling/config.json"  # of sentence-transformers. Without it, the tokens are averaged
NO_ENCODER = "none"
MAX_TOKENS = 32
BATCH_TOKENS = {"cpu": 1024, "cuda": 65_536}
MAX_HUB_TIMEOUT_S = 86_400
HINT = "Pass --text-encoder with a directory that holds a copy of it, or train with --text-encoder none."


@dataclass(frozen=True)
class TextEncoder:
    """Identifies the encoder that a model was trained with. The field names are keys in stored models."""

    name: str  # on the Hugging Face Hub, or an absolute path
    revision: str | None  # the commit on the Hub
    sha256: str  # of the files that determine the embeddings

    @classmethod
    def resolve(cls, name: str) -> Self | None:
        """Return the encoder that --text-encoder calls `name`. It is downloaded unless it is in the Hub's cache."""
        if name.lower() == NO_ENCODER:
            return None
        directory = _locate_files(name, None)
        if Path(name).expanduser().is_dir():
            return cls(str(directory.resolve()), None, _hash_files(directory))
        return cls(name, directory.name, _hash_files(directory))

    def encode(self, names: list[str], device: torch.device) -> np.ndarray:
        """Return float16 unit vectors with shape (names, width)."""
        # These take seconds to import, and are not needed for cached names.
        from tokenizers import Tokenizer

        directory = _locate_files(self.name, self.revision)
        if _hash_files(directory) != self.sha256:
            raise UserError(f"the text encoder {self.name} has changed since the model was trained. {HINT}")
        network, tokenizer = _load_network(directory).to(device), Tokenizer.from_file(str(directory / TOKENIZER))
        tokenizer.no_padding()
        tokenizer.enable_truncation(MAX_TOKENS)
        pooling = json.loads((directory / POOLING).read_bytes()) if (directory / POOLING).exists() else {}
        is_first_token_pooled = pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls"

        token_ids = [tokenizer.encode(name).ids for name in names]
        embeddings = np.zeros((len(names), network.config.hidden_size), np.float16)
        disable = None if log.isEnabledFor(logging.INFO) else True  # with None, only a terminal shows the bar
        with torch.inference_mode(), tqdm(None, "names", len(names), leave=False, unit="name", disable=disable) as bar:
            for batch in _batch_by_length(np.array(list(map(len, token_ids))), BATCH_TOKENS[device.type]):
                tokens = network(torch.tensor([token_ids[index] for index in batch], device=device)).last_hidden_state
                pooled = tokens[:, 0] if is_first_token_pooled else tokens.mean(dim=1)
                embeddings[batch] = torch.nn.functional.normalize(pooled).cpu().numpy()
                bar.update(len(batch))
        return embeddings


def _batch_by_length(lengths: np.ndarray, token_count: int) -> list[np.ndarray]:
    """Return batches of indices with about `token_count` tokens. Equal lengths in a batch make padding unnecessary."""
    groups = ((length, np.flatnonzero(lengths == length)) for length in np.unique(lengths[lengths > 0]))
    return [
        batch for length, group in groups for batch in np.array_split(group, len(group) * length // token_count + 1)
    ]


def _load_network(directory: Path) -> Any:
    from safetensors import SafetensorError
    from transformers import AutoModel
    from transformers.utils import logging as transformers_logging

    transformers_logging.disable_progress_bar()
    transformers_logging.set_verbosity_error()
    try:
        network, report = AutoModel.from_pretrained(
            directory, dtype=torch.float32, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
        # Transformers would initialise a missing layer at random. The pooler is not used.
        if missing := [key for key in report["missing_keys"] if not key.startswith("pooler.")]:
            raise ValueError(f"{WEIGHTS} lacks {min(missing)}")
        if network.config.is_encoder_decoder:
            raise ValueError("it is an encoder-decoder model")
    except (OSError, RuntimeError, SafetensorError, ValueError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise UserError(f"cannot load --text-encoder {directory}: {reason}. Use a BERT-style encoder.") from None
    return network.eval()


def _locate_files(name: str, revision: str | None) -> Path:
    """Return the directory with the encoder's files."""
    directory = Path(name).expanduser()
    if not directory.is_dir() and not directory.is_absolute():
        directory = _download_files(name, revision)
    if missing := [file for file in REQUIRED_FILES if not (directory / file).is_file()]:
        raise UserError(f"the text encoder {name} has no {missing[0]}. {HINT}")
    return directory


def _download_files(name: str, revision: str | None) -> Path:
    """Return the snapshot of `name` in the Hub's cache. If it is complete, no request is made."""
    import huggingface_hub as hub
    from huggingface_hub import constants, errors

    # The HTTP client overflows on a timeout of more than 24 days, which some proxies' environments set.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_HUB_TIMEOUT_S)
    constants.HF_HUB_DISABLE_TELEMETRY = True
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        cached = {
            file: hub.try_to_load_from_cache(name, file, revision=revision) for file in (POOLING, *REQUIRED_FILES)
        }
        if cached[POOLING] is not None and all(isinstance(cached[file], str) for file in REQUIRED_FILES):
            return Path(str(cached[CONFIG])).parent
        log.info("Downloading the text encoder %s to %s. This happens once.", name, constants.HF_HUB_CACHE)
        directory = Path(hub.hf_hub_download(name, CONFIG, revision=revision)).parent
        for file in POOLING, TOKENIZER, WEIGHTS:
            try:
                hub.hf_hub_download(name, file, revision=directory.name)
            except errors.RemoteEntryNotFoundError:
                continue  # `_locate_files` reports a required file
        return directory
    except (errors.HFValidationError, errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError):
        raise UserError(f"--text-encoder {name} is neither a directory nor a public model on the Hub.") from None
    except Exception as error:  # the HTTP and Xet clients have no common base class
        raise CommandError(f"cannot download the text encoder {name} ({type(error).__name__}). {HINT}") from None


def _hash_files(directory: Path) -> str:
    digest = hashlib.sha256()
    for path in filter(Path.exists, (directory / file for file in (*REQUIRED_FILES, POOLING))):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
