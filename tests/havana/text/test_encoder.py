import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from huggingface_hub import constants
from transformers import AutoModel, PreTrainedTokenizerFast

from havana.config.settings import Config
from havana.data.views import Views
from havana.errors import CommandError, UserError
from havana.runtime.devices import select_device
from havana.runtime.distributed import DistributedContext
from havana.text.embeddings import embed_names
from havana.text.encoder import TextEncoder
from tests.havana.text.tiny_encoder import write_tiny_encoder

CPU = torch.device("cpu")
NAMES = ["Corner Cafe", "Zoo", "Pier 17", "Bar", "一蘭", "a" * 20]
COMMIT = "1" * 40


@pytest.fixture
def hub_server(tmp_path, monkeypatch):
    """A local Hub with the model `test/tiny`. It answers 403 for the files in its set `failing`."""
    directory = write_tiny_encoder(tmp_path / "hub", is_first_token_pooled=True)

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            server.paths.append(self.path)
            self.path = self.path.partition("/resolve/")[2].partition("/")[2]
            return self.send_error(403) if self.path in server.failing else super().send_head()

        def end_headers(self):
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", self.path.encode().hex())
            super().end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=directory)) as server:
        server.paths, server.failing, server.directory = [], set(), directory
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("is_first_token_pooled", [False, True])
def test_embeddings_equal_those_of_padded_batch(tmp_path, is_first_token_pooled):
    directory = write_tiny_encoder(tmp_path, is_first_token_pooled=is_first_token_pooled)
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(directory / "tokenizer.json"), pad_token="[UNK]")
    batch = tokenizer(NAMES, padding=True, return_tensors="pt")
    tokens = AutoModel.from_pretrained(directory)(**batch).last_hidden_state.detach()
    pooled = tokens[:, 0] if is_first_token_pooled else (tokens * batch["attention_mask"][:, :, None]).sum(dim=1)
    actual = TextEncoder.resolve(str(directory)).encode(NAMES, select_device())
    np.testing.assert_allclose(actual, torch.nn.functional.normalize(pooled), atol=1e-3)


def test_interrupted_download_names_flag_and_later_completes_once(hub_server, caplog):
    hub_server.failing.add("model.safetensors")
    with pytest.raises(CommandError, match=r"cannot download the text encoder test/tiny .*--text-encoder"):
        TextEncoder.resolve("test/tiny")
    assert hub_server.paths[-1].endswith("model.safetensors")
    assert all("/test/tiny/resolve/" in path for path in hub_server.paths)  # no telemetry
    hub_server.failing.clear()
    caplog.set_level("INFO", "havana")
    encoder = TextEncoder.resolve("test/tiny")
    assert (encoder.revision, encoder.sha256) == (COMMIT, TextEncoder.resolve(str(hub_server.directory)).sha256)
    hub_server.paths.clear()
    assert TextEncoder.resolve("test/tiny") == encoder
    assert encoder.encode(NAMES, CPU).shape == (len(NAMES), 16)
    assert not hub_server.paths
    assert caplog.text.count("Downloading the text encoder") == 1


def test_changed_or_incomplete_directory_is_refused(tmp_path):
    encoder = TextEncoder.resolve(str(write_tiny_encoder(tmp_path)))
    write_tiny_encoder(tmp_path, seed=1)
    with pytest.raises(UserError, match="has changed since the model was trained"):
        encoder.encode(NAMES, CPU)
    config = tmp_path / "config.json"
    config.write_text(config.read_text().replace('"num_hidden_layers": 1', '"num_hidden_layers": 2'))
    with pytest.raises(UserError, match=r"model\.safetensors lacks encoder\.layer\.1"):
        TextEncoder.resolve(str(tmp_path)).encode(NAMES, CPU)
    (tmp_path / "tokenizer.json").unlink()
    with pytest.raises(UserError, match=r"has no tokenizer\.json.*--text-encoder"):
        TextEncoder.resolve(str(tmp_path))


def test_only_uncached_names_are_encoded(tmp_path, caplog):
    caplog.set_level("INFO", "havana")
    views, encoder = Views(tmp_path / "views", {}), TextEncoder.resolve(str(write_tiny_encoder(tmp_path / "encoder")))
    expected = encoder.encode(NAMES, CPU)
    embed_names(views, pa.array(NAMES[:4]), encoder, DistributedContext())
    np.testing.assert_allclose(embed_names(views, pa.array(NAMES), encoder, DistributedContext()), expected, atol=1e-3)
    assert [record.args[0] for record in caplog.records if record.msg.startswith("encoding")] == ["4", "2"]
    shutil.rmtree(Path(encoder.name))
    actual = embed_names(views, pa.array(NAMES[::-2]), encoder, DistributedContext())
    np.testing.assert_allclose(actual, expected[::-2], atol=1e-3)


@pytest.mark.long
def test_default_encoder_relates_names_across_languages():
    english = ["Central Hospital", "Airport Terminal", "Italian Restaurant", "Primary School"]
    translations = ["Rumah Sakit Umum", "Аэропорт", "レストラン", "Escuela Primaria"]
    embeddings = TextEncoder.resolve(Config().text_encoder).encode(english + translations, select_device())
    assert (embeddings[4:].astype(float) @ embeddings[:4].T).argmax(axis=1).tolist() == [0, 1, 2, 3]
