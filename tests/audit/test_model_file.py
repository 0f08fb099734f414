import json
import logging
from pathlib import Path

import numpy as np
import open_clip
import pytest
import torch

import dss
from dss.backbones.network import Network
from dss.backbones.pretrained import build_encoder
from dss_audit.model import Model, feature_encoder

FORMAT_1 = Path(__file__).parent / "written_by_f5d7daa"
CPU = torch.device("cpu")


def test_models_of_format_1_predict_what_they_did():
    colours = dss.load(FORMAT_1 / "pixels.safetensors")
    assert colours.classes == ["blue", "green", "red"]
    probs = colours.predict_proba(np.array([[[[200, 90, 40]]], [[[60, 110, 120]]]], np.uint8))
    np.testing.assert_allclose(probs, [[0.0658, 0.1330, 0.8011], [0.4431, 0.3904, 0.1665]], atol=1e-3)
    numbers = dss.load(FORMAT_1 / "features.safetensors")
    assert numbers.classes[:4] == ["0", "1", "10", "11"]
    assert numbers.predict(3 * np.eye(12)) == [str(label) for label in range(12)]


def test_a_model_of_format_2_predicts_what_it_did():
    probs = dss.load(FORMAT_1.with_name("written_by_19defee") / "features.safetensors").predict_proba([[1, 1, 0, 0]])
    np.testing.assert_allclose(probs, [[0.8328, 0.1557, 0.0116]], atol=1e-3)


def test_a_flipped_bit_anywhere_is_refused_by_name(tmp_path):
    model = Model([Network(feature_encoder(3), 2)], ["0" * 64, "b"], None, CPU)
    file, content = tmp_path / "mine.safetensors", model.to_bytes()
    file.write_bytes(content)
    np.testing.assert_array_equal(dss.load(file).predict_proba(np.eye(3)), model.predict_proba(np.eye(3)))
    flipped = [content[:at] + bytes([byte ^ (1 << at % 8)]) + content[at + 1 :] for at, byte in enumerate(content)]
    as_format_1 = content.replace(b'version\\": 3', b'version\\": 1')
    for damaged in [*flipped, as_format_1, content[:-1], content + b"\0", b""]:
        file.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"mine\.safetensors .*damaged"):
            dss.load(file)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (b'version\\": 1', b'version\\": 9', "newer dss"),
        (b"classes", b"clashes", "damaged"),
        (b"head.bias", b"head.bian", "damaged"),
    ],
)
def test_a_header_that_cannot_be_followed_is_refused(tmp_path, before, after, message):
    (tmp_path / "model.safetensors").write_bytes((FORMAT_1 / "pixels.safetensors").read_bytes().replace(before, after))
    with pytest.raises(ValueError, match=message):
        dss.load(tmp_path)


def test_a_pickle_is_refused(tmp_path):
    torch.save({"a": 1}, tmp_path / "pickle.pt")
    with pytest.raises(ValueError, match=r"not a model that dss\.fit wrote"):
        dss.load(tmp_path / "pickle.pt")


def test_a_clip_model_loads_without_a_word(tmp_path, caplog):
    vision = {"image_size": 16, "layers": 1, "width": 64, "patch_size": 16}
    text = {"context_length": 4, "vocab_size": 8, "width": 8, "heads": 1, "layers": 1}
    (tmp_path / "Wee.json").write_text(json.dumps({"embed_dim": 8, "vision_cfg": vision, "text_cfg": text}))
    open_clip.add_model_config(tmp_path / "Wee.json")
    model = Model([Network(build_encoder("open_clip:Wee", False, None, 16), 2)], ["a", "b"], "open_clip:Wee", CPU)
    (tmp_path / "model.safetensors").write_bytes(model.to_bytes())
    caplog.clear()
    assert dss.load(tmp_path).to_bytes() == model.to_bytes()
    logging.warning("the user's own")
    assert caplog.messages == ["the user's own"]


@pytest.mark.parametrize("compiled", ["body", "network", "wrapper"])
def test_predicting_compiles_nothing(compiled):
    graphs = []
    options = {"backend": lambda graph, inputs: graphs.append(graph) or graph, "dynamic": False}
    network = Network(feature_encoder(3), 2)
    network.body = torch.nn.Sequential(Doubling())
    plain = Model([network], ["a", "b"], None, CPU).to_bytes()
    torch.compiler.reset()
    if compiled == "wrapper":
        network = torch.compile(network, **options)
    else:
        (network.body if compiled == "body" else network).compile(**options)
    network(torch.ones(8, 3))
    assert len(graphs) == 1

    model = Model([network], ["a", "b"], None, CPU)
    model.predict(np.ones((5, 3)))
    model.networks[0](torch.ones(6, 3))
    assert len(graphs) == 1 and model.to_bytes() == plain


class Doubling(torch.nn.Module):
    def forward(self, inputs):
        return 2 * inputs
