"""The makers' audio tokenizer, which is code shipped with its checkpoint, as a stateful `Codec`."""

from __future__ import annotations

import copy
import math
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModel

from toolkit.errors import ModelError, require
from toolkit.events import FrameArray, Samples
from toolkit.models import devices

HEADROOM = 0.25  # of the attention window: the most that one call takes, and the spare room in its cache


class MossCodec:
    """Any number of streams share the weights, and each equals the offline result at any length."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.rate: int = model.sampling_rate
        self.hop: int = model.downsample_rate
        self.size: int = model.config.codebook_size
        window = model.config.causal_transformer_context_duration * self.rate / self.hop
        self.step_frames = max(1, int(int(window) * HEADROOM))

    @classmethod
    def load(cls, folder: Path, device: str = "auto") -> MossCodec:
        """Run the code in `folder`. The weights stay in float32, which its quantizer requires."""
        model = devices.load_pretrained(AutoModel, folder, device, "float32", trust_remote_code=True)
        if not hasattr(model, "streaming"):
            raise ModelError(f"{folder} is not a MOSS audio tokenizer")
        return cls(model)

    def stream(self, rows: int = 1) -> MossStream:
        return MossStream(self, rows)

    @torch.no_grad()
    def encode(self, samples: Samples, codebooks: int) -> FrameArray:
        """Codes [T, codebooks] for samples at `rate`. The last frame is filled up with silence."""
        if not len(samples):
            return np.zeros((0, codebooks), np.int64)
        audio = torch.tensor(np.pad(samples, (0, -len(samples) % self.hop)), device=self.model.device)
        with ExitStack() as stack:
            encoder = _open(self.model, "decoder", 1, stack)
            pieces = audio[None, None].split(self.step_frames * self.hop, -1)
            codes = [encoder.encode(piece, num_quantizers=codebooks).audio_codes for piece in pieces]
        return torch.cat(codes, -1)[:, 0].T.cpu().numpy()


class MossStream:
    """The decoder's state for one utterance, or for one in each row of a batch."""

    def __init__(self, codec: MossCodec, rows: int) -> None:
        self._codec, self._stack = codec, ExitStack()
        self._decoder = _open(codec.model, "encoder", rows, self._stack)

    def decode(self, frames: FrameArray) -> Tensor:
        """The samples of the next frames[T, C]."""
        return self.decode_rows(frames[None])[0]

    @torch.no_grad()
    def decode_rows(self, frames: FrameArray) -> Tensor:
        """Samples [B, T * hop] for frames[B, T, C]."""
        codec = self._codec
        valid = frames.dtype.kind in "iu" and ((frames >= 0) & (frames < codec.size)).all()
        require(valid, f"MOSS codes are whole numbers from 0 to {codec.size - 1}")
        codes = torch.tensor(frames, dtype=torch.long, device=codec.model.device).permute(2, 0, 1)
        pieces = codes.split(codec.step_frames, -1)
        return torch.cat([self._decoder.decode(piece).audio[:, 0] for piece in pieces], -1)

    def flush(self) -> Samples:
        self._stack.close()
        return np.zeros(0, np.float32)


def _open(model: Any, unused: str, rows: int, stack: ExitStack) -> Any:
    """A copy of `model`, less its `unused` half, that streams until `stack` closes.

    The makers keep stream state on the modules, so each stream gets modules of its own over the same
    weights. Their ring caches are exactly one attention window long, so a chunk would overwrite keys
    that it still needs. The window is therefore widened for the moment in which the rings are made.
    """
    view = copy.copy(model)
    view._modules = {name: _twin(part) for name, part in model.named_children() if name != unused}
    windows = [
        (part, part.context) for part in view.modules() if _streams(part) and getattr(part, "context", None)
    ]
    for part, window in windows:
        part.context = window + math.ceil(window * HEADROOM)
    stack.enter_context(view.streaming(batch_size=rows))
    for part, window in windows:
        part.context = window
    return view


def _twin(module: nn.Module) -> nn.Module:
    """Copies of the modules that stream and of those above them. All else, and every weight, is shared."""
    children = {name: part and _twin(part) for name, part in module._modules.items()}
    if not _streams(module) and children == module._modules:
        return module
    twin = copy.copy(module)
    twin._modules = children
    return twin


def _streams(module: nn.Module) -> bool:
    return hasattr(type(module), "streaming")
