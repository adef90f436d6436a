"""Where torch models run, and how they are loaded."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import psutil
import torch
from safetensors import safe_open

from toolkit.errors import InputError, ModelError, require
from toolkit.models.hub import DUPLICATES, first_line, loading
from toolkit.models.runtime import thread_budget

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
TRAINING_ONLY = "masked_spec_embed"  # wav2vec 2.0 and its kin are often published without this weight
LARGE = 10**9  # parameters; no CPU keeps up with speech on such a model in torch
log = logging.getLogger(__name__)


def place(device: str = "auto", dtype: str = "auto", large: bool = True) -> tuple[torch.device, torch.dtype]:
    """Resolve `auto`: CUDA for a `large` model if the card works, else the CPU; half precision on a GPU."""
    torch.set_num_threads(thread_budget())
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    try:
        chosen = torch.device(_choose(present, large) if device == "auto" else device)
    except RuntimeError as error:
        raise InputError(f"unknown device {device!r}; use auto, cpu, cuda, cuda:N or mps") from error
    require(present.get(chosen.type), f"this machine has no {device} device; use --device cpu")
    fault = chosen.type != "cpu" and _fault(chosen)
    require(not fault, f"torch cannot compute on {chosen} ({fault}); use --device cpu")
    require(dtype == "auto" or dtype in DTYPES, f"dtype is auto or one of {', '.join(DTYPES)}, not {dtype!r}")
    if dtype != "auto":
        return chosen, DTYPES[dtype]
    if chosen.type == "cpu":
        return chosen, torch.float32
    return chosen, torch.bfloat16 if _has_bfloat16(chosen) else torch.float16


def _choose(present: dict[str, bool], large: bool) -> str:
    if large and present["cuda"]:
        if not (fault := _fault(torch.device("cuda"))):
            log.info("A large model runs on the GPU; --device cpu keeps it off")
            return "cuda"
        log.warning("A large model runs on the CPU, as torch cannot compute on this GPU: %s", fault)
    elif gpu := next((kind for kind in ("cuda", "mps") if present[kind]), None):
        log.info("A model runs on the CPU; --device %s moves it to the GPU", gpu)
    return "cpu"


def _fault(device: torch.device) -> str:
    """Why a small product fails there. A card that is too old for this build of torch counts as available."""
    try:
        ones = torch.ones(8, 8, device=device)
        (ones @ ones).sum().item()
    except RuntimeError as error:
        return first_line(error)
    return ""


def _has_bfloat16(device: torch.device) -> bool:
    """In hardware. Older GPUs, such as the T4, only emulate it, slowly."""
    if device.type != "cuda":
        return False
    return bool(torch.version.hip) or torch.cuda.get_device_capability(device)[0] >= 8


def check_memory(name: str | Path, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
    """Refuse a checkpoint that has no weights, or whose weights alone would not fit."""
    needed = _parameters(name, folder) * dtype.itemsize
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available
    if needed > free:
        raise ModelError(
            f"{name} needs {needed / 1e9:.1f} GB and {device} has {free / 1e9:.1f} GB free; "
            "choose a smaller model, --dtype bfloat16 or another --device"
        )


def _parameters(name: str | Path, folder: Path) -> int:
    files = [file for file in folder.glob("*.safetensors") if not any(map(file.match, DUPLICATES))]
    if not files:
        raise ModelError(f"{name} has no .safetensors weights; pickled checkpoints are not loaded")
    count = 0
    for file in files:
        with loading(name), safe_open(file, framework="pt") as tensors:
            keys = tensors.keys()
            count += sum(torch.Size(tensors.get_slice(key).get_shape()).numel() for key in keys)
    return count


def load_pretrained(kind: Any, folder: Path, device: str, dtype: str, trust_remote_code: bool = False) -> Any:
    """A transformers model of class `kind`, ready for inference."""
    where, precision = place(device, dtype, _parameters(folder, folder) > LARGE)
    check_memory(folder, folder, where, precision)
    with loading(folder):
        model, report = kind.from_pretrained(
            folder,
            dtype=precision,
            use_safetensors=True,
            trust_remote_code=trust_remote_code,
            output_loading_info=True,
        )
        if missing := [key for key in report["missing_keys"] if not key.endswith(TRAINING_ONLY)]:
            raise ModelError(
                f"{folder} lacks {len(missing)} weights, such as {min(missing)}; download it again"
            )
        return model.to(where).eval().requires_grad_(False)
