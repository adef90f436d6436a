"""A codec from its name or folder, or from a transformers model."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolkit.errors import ModelError, require
from toolkit.models.codecs.neural import NeuralCodec

if TYPE_CHECKING:
    from transformers import PreTrainedModel

MIMI = "kyutai/mimi"


def load_codec(
    name: str | Path | PreTrainedModel = MIMI, codebooks: int | None = None, device: str = "auto"
) -> NeuralCodec:
    """Load Mimi, EnCodec, DAC or Xcodec in transformers' format, from the Hub or a folder.

    A model that is loaded already stays on its device, and is put in evaluation mode.
    `codebooks` is 8 for Mimi by default, and all of them for the others.
    """
    import torch  # here, so that `from toolkit import *` stays light
    from transformers import AutoModel

    from toolkit.models import devices, hub
    from toolkit.models.codecs.mimi import Mimi
    from toolkit.models.codecs.windowed import Dac, Encodec, Xcodec

    families: dict[str, Any] = {"mimi": Mimi, "encodec": Encodec, "dac": Dac, "xcodec": Xcodec}
    if isinstance(name, str | Path):
        config = hub.fetch(name, ["config.json"]) / "config.json"  # before any weights are downloaded
        kind = hub.read_json(config).get("model_type") if config.exists() else None
        called = str(name)
    else:
        kind, called = getattr(getattr(name, "config", None), "model_type", None), type(name).__name__
    if kind not in families:
        found = f"its model type is {kind}" if kind else "it has no config.json with a model type"
        raise ModelError(f"{called} is none of the codecs Mimi, EnCodec, DAC, Xcodec: {found}; try {MIMI}")
    if isinstance(name, str | Path):
        model = devices.load_pretrained(AutoModel, hub.fetch(name), device, "float32")
    else:
        require(device == "auto", f"device does not apply to a loaded model; move the {called} yourself")
        require(name.dtype == torch.float32, f"a codec runs in float32, not {name.dtype}; call its float()")
        model = name.eval()
    codec: NeuralCodec = families[kind](model)
    return codec if codebooks is None else codec.using(codebooks)
