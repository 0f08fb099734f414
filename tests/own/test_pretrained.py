import pytest
import safetensors.torch
import timm
import torch

from dss.backbones.pretrained import pretrained_encoder


def test_a_local_file_gives_timms_own_features(tmp_path):
    original = timm.create_model("test_vit").eval()
    safetensors.torch.save_file(original.state_dict(), tmp_path / "vit.safetensors")
    encoder = pretrained_encoder("timm:test_vit", True, str(tmp_path / "vit.safetensors"), None)
    images = torch.linspace(-1, 1, 3 * 160 * 160).view(1, 3, 160, 160)
    expected = original.forward_head(original.forward_features(images), pre_logits=True)
    torch.testing.assert_close(encoder.module.eval()(images), expected)
    assert (encoder.size, encoder.num_features, encoder.mean) == (160, 64, original.pretrained_cfg["mean"])
    assert pretrained_encoder("timm:test_vit", True, str(tmp_path / "vit.safetensors"), 32).size == 32


def test_another_models_file_is_refused(tmp_path):
    safetensors.torch.save_file({"other": torch.zeros(1)}, tmp_path / "other.safetensors")
    with pytest.raises(ValueError, match="not a checkpoint of test_resnet"):
        pretrained_encoder("timm:test_resnet", True, str(tmp_path / "other.safetensors"), None)
