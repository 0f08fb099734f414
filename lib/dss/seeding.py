"""Randomness derived from where it is used. That makes resumed, forked and interleaved runs exact."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def derive(seed: int, purpose: str, network: int = 0, epoch: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), network, epoch])


@contextmanager
def seeded_torch(rng: np.random.Generator, device: torch.device | None = None) -> Iterator[None]:
    """For layers that draw from torch's global generators (initialisers, dropout); the caller's state comes back."""
    generators = [torch.default_generator]
    if device is not None and device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    seed = int(rng.integers(2**32))
    states = [generator.get_state() for generator in generators]
    try:
        for generator in generators:
            generator.manual_seed(seed)
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
