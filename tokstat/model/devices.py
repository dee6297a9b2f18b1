"""Which device runs a model, and in which number format."""

import os

import torch


def best_device() -> torch.device:
    if os.environ.get("TOKSTAT_DEVICE", "").lower() == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def has_bf16(device: torch.device) -> bool:
    """Whether it is a GPU that computes in bf16. NVIDIA's do from Ampere on. Apple's do only on some systems."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def working_dtype(device: torch.device, stored: torch.dtype, training: bool = False) -> torch.dtype:
    """Return the stored dtype where the device computes safely in it, and else float32.

    fp16 cannot stand in for bf16: a model that was trained in bf16 may overflow in it, and small gradients vanish.
    """
    if has_bf16(device) or (stored == torch.float16 and device.type != "cpu" and not training):
        return stored
    return torch.float32
