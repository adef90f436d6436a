"""Which models to load, and how."""

from __future__ import annotations

from ctypes.util import find_library
from dataclasses import dataclass
from typing import Literal

from toolkit.errors import require


@dataclass(frozen=True)
class EngineOptions:
    """Model names are Hub names or folders. None takes the preset's or the family's own."""

    engine: str = "fast"  # a preset of the cascade, or a native family
    asr: str | None = None
    llm: str | None = None  # with `llm_url`, the model's name on that server
    voice: str | None = None  # a Piper voice, or a MOSS-TTS-Realtime checkpoint
    model: str | None = None  # a native family's checkpoint, or its name on a remote server
    codec: str | None = None  # a native family's codec, where that is a checkpoint of its own
    reference_voice: str | None = None  # an audio file, for models that clone a voice
    url: str | None = None  # the WebSocket of a remote family
    token_log: str | None = None  # a folder for Moshi's text and audio tokens
    llm_url: str | None = None  # an OpenAI-compatible endpoint, in place of a local chat model
    backend: Literal["auto", "int8", "torch"] = "auto"  # see `uses_torch`
    device: str = "auto"
    dtype: str = "auto"
    trust_remote_code: bool = False
    language: str = "en"  # of the user's speech
    full_window: bool = False  # run Whisper's encoder over all 30 s, as published
    draft: bool = True  # check the last partial transcript in one pass, instead of decoding it again
    warm: bool = True  # run every model once before the first turn

    def __post_init__(self) -> None:
        require(
            self.backend in ("auto", "int8", "torch"), f"backend is auto, int8 or torch, not {self.backend!r}"
        )
        require(
            self.backend != "int8" or (self.device in ("auto", "cpu") and self.dtype == "auto"),
            "the int8 backend runs on the CPU and takes no dtype; use the torch backend",
        )

    def uses_torch(self) -> bool:
        """Whether the cascade's models run in torch: on a CUDA GPU, or if a device or dtype asks for it."""
        if self.backend != "auto":
            return self.backend == "torch"
        if self.dtype != "auto" or self.device not in ("auto", "cpu"):
            return True
        if self.device == "cpu" or not (find_library("cuda") or find_library("nvcuda")):
            return False  # known without importing torch, which takes seconds
        import torch

        return torch.cuda.is_available()
