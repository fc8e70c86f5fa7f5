"""Tiny random networks in local folders stand in for published ones, so nothing is downloaded."""

import json
import pickle
import shutil
import sys

import numpy as np
import pytest

from densa.encoding.image.encoder import ImageEncoder
from densa.encoding.text.encoder import TextEncoder
from densa.errors import InputError

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

IMAGES = np.random.default_rng(0).integers(0, 256, (70, 16, 16, 3), dtype=np.uint8)
SMALL = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}


def save_vision(folder, seed=0):
    torch.manual_seed(seed)
    network = transformers.Dinov2Model(transformers.Dinov2Config(**SMALL, image_size=16, patch_size=8)).eval()
    network.save_pretrained(folder)
    settings = {"crop_size": {"height": 16, "width": 16}, "image_mean": [0.4, 0.5, 0.6], "image_std": [0.2] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return network


def standardised(outputs):
    centred = outputs.detach().numpy() - outputs.detach().numpy().mean(axis=0)
    return centred / centred.std()


def test_image_features_are_the_class_token(tmp_path):
    network = save_vision(tmp_path)
    encoder = ImageEncoder(features=tmp_path)
    matrix = encoder.fit_transform(IMAGES)
    pixels = torch.tensor((IMAGES / 255 - [0.4, 0.5, 0.6]) / 0.2, dtype=torch.float32).permute(0, 3, 1, 2)
    np.testing.assert_allclose(matrix, standardised(network(pixels).pooler_output), atol=1e-3)
    assert encoder.get_state()["pretrained"]["source"] == str(tmp_path.resolve())
    for restored in (ImageEncoder.from_state(encoder.get_state()), pickle.loads(pickle.dumps(encoder))):
        np.testing.assert_array_equal(restored.transform(IMAGES[5:6]), matrix[5:6])


def test_text_features_are_the_mean_over_tokens(tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "film"]
    transformers.BertTokenizer(vocab={word: n for n, word in enumerate(words)}).save_pretrained(tmp_path)
    network = transformers.BertModel(transformers.BertConfig(**SMALL, vocab_size=8, intermediate_size=8)).eval()
    network.save_pretrained(tmp_path)
    encoder = TextEncoder(features=tmp_path)
    matrix = encoder.fit_transform(["good film", "bad film", "film film"])
    hidden = network(torch.tensor([[2, 5, 7, 3], [2, 6, 7, 3], [2, 7, 7, 3]])).last_hidden_state
    np.testing.assert_allclose(matrix, standardised(hidden.mean(1)), atol=1e-3)
    later = TextEncoder.from_state(encoder.get_state()).transform(["bad film", "", "good " * 2000])
    np.testing.assert_array_equal(later[0], matrix[1])


def test_a_changed_or_missing_network_is_refused_when_it_is_needed(tmp_path):
    save_vision(tmp_path / "network")
    encoder = ImageEncoder(features=tmp_path / "network")
    encoder.fit_transform(IMAGES[:3])
    save_vision(tmp_path / "network", seed=1)
    with pytest.raises(InputError, match="has changed"):
        ImageEncoder.from_state(encoder.get_state()).transform(IMAGES[:1])
    shutil.rmtree(tmp_path / "network")
    restored = ImageEncoder.from_state(encoder.get_state())
    with pytest.raises(InputError, match="is missing"):
        restored.transform(IMAGES[:1])


def test_a_network_that_needs_its_own_code_is_refused(tmp_path):
    save_vision(tmp_path)
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(InputError, match="no code of its own"):
        ImageEncoder(features=tmp_path).fit_transform(IMAGES[:3])
    assert not (tmp_path / "ran").exists()


def test_pickled_weights_are_refused(tmp_path):
    torch.save(save_vision(tmp_path).state_dict(), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(InputError, match="safetensors"):
        ImageEncoder(features=tmp_path).fit_transform(IMAGES[:3])


def test_without_the_extra_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(InputError, match=r"densa\[pretrained\]"):
        ImageEncoder(features="pretrained").fit_transform(IMAGES[:3])
