"""The trained classifier, and its file: tensors, and JSON with the class names, the preprocessing and a checksum."""

import hashlib
import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from dss.backbones.network import Encoder, Network
from dss.backbones.pretrained import build_encoder
from dss_audit.judge.kernel import KernelHead
from dss_audit.read.inputs import as_features
from dss_audit.write import outputs
from dss_io.devices import choose_device, fastest_autocast
from dss_io.embedding import BATCH_SIZE, as_batch
from dss_io.pictures import as_pictures, square

FORMAT_VERSION = 3  # format 2 has only linear heads, and format 1 no checksum either
_BLANK = "0" * 64  # stands in the place of the checksum while that is taken over the whole file


@dataclass(frozen=True, eq=False)
class Model:
    """One network, or DSS+'s two. `backbone` is None for a model that was fitted on features."""

    networks: Sequence[Network]
    classes: list[str]
    backbone: str | None
    device: torch.device

    def __post_init__(self) -> None:
        object.__setattr__(self, "networks", [_uncompiled(network) for network in self.networks])

    def predict(self, images: Any) -> list[str]:
        """A label for each of a batch of paths, Pillow images or arrays; a single one counts as a batch of one."""
        return [self.classes[index] for index in self.predict_proba(images).argmax(1)]

    @torch.no_grad()
    def predict_proba(self, images: Any) -> np.ndarray:
        """[N, K], with the columns in the order of `classes`."""
        for network in self.networks:
            network.to(self.device).eval()
        if self.backbone is None:
            return self._probabilities(torch.tensor(self._checked_features(images), device=self.device))
        pictures, size = as_pictures([images] if _is_one_image(images) else images), self.networks[0].size or 0
        probs = np.empty((len(pictures), len(self.classes)), np.float32)
        for start in range(0, len(pictures), BATCH_SIZE):
            squares = [square(picture, size) for picture in pictures[start : start + BATCH_SIZE]]
            probs[start : start + BATCH_SIZE] = self._probabilities(as_batch(squares, self.device))
        return probs

    def to_bytes(self) -> bytes:
        first = self.networks[0]
        header: dict[str, Any] = {"sha256": _BLANK, "format_version": FORMAT_VERSION}
        header |= {"classes": self.classes, "backbone": self.backbone}
        header |= {"networks": len(self.networks), "num_features": first.head.in_features, "image_size": first.size}
        header["preprocessing"] = "RGB, squeezed to image_size (bicubic), then (pixels - mean) / std on the 0-255 scale"
        tensors = {name: each.cpu().contiguous() for name, each in nn.ModuleList(self.networks).state_dict().items()}
        content = safetensors.torch.save(tensors, {"dss": json.dumps(header)})
        return content.replace(_BLANK.encode(), hashlib.sha256(content).hexdigest().encode(), 1)

    def _probabilities(self, inputs: Tensor) -> np.ndarray:
        with fastest_autocast(self.device):
            features = [network.features(inputs) for network in self.networks]
        logits = [network.head(own.float()) for network, own in zip(self.networks, features, strict=True)]
        return torch.stack(logits).mean(0).softmax(1).cpu().numpy()

    def _checked_features(self, data: Any) -> np.ndarray:
        features, width = as_features(data), self.networks[0].head.in_features
        if features is None or features.shape[1] != width:
            raise ValueError(f"this model was fitted on features, so it takes an array [N, {width}]")
        return features


def feature_encoder(num_features: int) -> Encoder:
    return Encoder(nn.Identity(), num_features, (0.0,), (1.0,))


def load(path: str | os.PathLike, device: str = "auto") -> Model:
    """The model that `fit` wrote: give its folder or its file. Nothing is downloaded, and no stored code runs."""
    file = Path(path).expanduser()
    file = file / outputs.MODEL if file.is_dir() else file
    if not file.is_file():
        outputs.recover(file.parent)
    if not file.is_file():
        raise FileNotFoundError(f"no model at {file}: give the folder that dss.fit wrote")
    header, tensors = _read(file)

    def encoder() -> Encoder:
        if header["backbone"] is None:
            return feature_encoder(header["num_features"])
        with _without_warnings():  # open_clip's, of random weights that are about to be replaced
            return build_encoder(header["backbone"], False, None, header["image_size"])

    networks = [Network(encoder(), len(header["classes"])) for _ in range(header["networks"])]
    if (landmarks := tensors.get("0.head.landmarks")) is not None:
        networks[0].head = KernelHead(header["num_features"], len(header["classes"]), len(landmarks))
    try:
        nn.ModuleList(networks).load_state_dict(tensors)
    except RuntimeError as error:
        raise ValueError(f"{file} is damaged, or its backbone is built otherwise by the installed packages") from error
    return Model(networks, header["classes"], header["backbone"], choose_device(device))


def _read(file: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    damaged = ValueError(f"{file} is damaged, or not a model that dss.fit wrote")
    try:
        with safe_open(file, "pt") as stored:
            header = json.loads((stored.metadata() or {})["dss"])
        is_newer = header["format_version"] > FORMAT_VERSION
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise damaged from None
    if is_newer:
        raise ValueError(f"{file} was written by a newer dss, or is damaged: upgrade to open it")
    content = file.read_bytes()
    if header["format_version"] != 1 or "sha256" in header:
        checksum = str(header.get("sha256"))
        if hashlib.sha256(content.replace(checksum.encode(), _BLANK.encode(), 1)).hexdigest() != checksum:
            raise damaged
    elif not header.keys() >= {"classes", "backbone", "networks", "num_features", "image_size"}:
        raise damaged
    return header, safetensors.torch.load(content)


def _uncompiled(network: Network) -> Network:
    """Training compiles for one batch size, so `predict` would compile again for every other."""
    network = getattr(network, "_orig_mod", network)  # inside what `torch.compile` returns
    for module in network.modules():
        module._compiled_call_impl = None  # `Module.compile` has no public inverse
    return network


@contextmanager
def _without_warnings() -> Iterator[None]:
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.WARNING))
    try:
        yield
    finally:
        logging.disable(disabled)


def _is_one_image(images: Any) -> bool:
    shape = tuple(getattr(images, "shape", ()))
    # [3, H, W] is torch's colour image, but numpy's three grey ones.
    channels = shape[2] in (1, 3, 4) or (isinstance(images, Tensor) and shape[0] == 3) if len(shape) == 3 else False
    return isinstance(images, str | os.PathLike | Image.Image) or len(shape) == 2 or channels
