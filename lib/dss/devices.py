"""Which device to compute on, and in which precision."""

import torch


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, with its index, or else the best one."""
    gpus = torch.cuda.device_count()
    name = str(name or "auto").lower()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    known = ["cpu", *(["cuda"] if gpus else []), *(f"cuda:{index}" for index in range(gpus))]
    if name not in known:
        raise ValueError(f"device {name!r} is not available here; choose auto, {', '.join(known)}")
    return torch.device("cuda", torch.cuda.current_device()) if name == "cuda" else torch.device(name)


def describe_device(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU ({torch.get_num_threads()}-thread)"


def compute_dtype(device: torch.device, precision: str) -> torch.dtype:
    """What a config's `precision` means on this device."""
    if precision not in ("auto", "fastest"):
        return getattr(torch, precision)
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device) >= (8, 0) else torch.float16
    # bfloat16 is far slower than float32 on a CPU that lacks the instructions.
    return torch.bfloat16 if precision == "fastest" and torch.cpu._is_avx512_bf16_supported() else torch.float32


def fastest_autocast(device: torch.device) -> torch.autocast:
    dtype = compute_dtype(device, "fastest")
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)
