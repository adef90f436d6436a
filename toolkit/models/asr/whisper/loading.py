"""Loads Whisper on the back end that the options choose."""

from __future__ import annotations

import logging
from pathlib import Path

from toolkit.engine import Recogniser
from toolkit.errors import ModelError
from toolkit.models.asr.whisper.passes import OnnxPasses, Passes
from toolkit.models.asr.whisper.recogniser import Whisper, WhisperOptions
from toolkit.models.hub import read_json
from toolkit.models.options import EngineOptions

log = logging.getLogger(__name__)


def load(name: str, folder: Path, options: EngineOptions) -> Recogniser:
    """With our short cuts or, for a checkpoint that they cannot take, as transformers runs it."""
    own = options.part("asr", WhisperOptions)
    try:
        _check_files(folder)
        passes = _torch_passes(folder, options) if options.uses_torch() else OnnxPasses(name, folder)
    except ModelError as error:
        if options.backend == "int8":
            raise ModelError(f"{name} cannot run in int8: {error}; use --backend auto") from error
        log.warning("%s runs on transformers, over the full window and with no draft: %s", name, error)
        from toolkit.models.asr.checkpoints import WholeWhisper

        return WholeWhisper(folder, options)
    return Whisper(folder, passes, options.language, own)


def _check_files(folder: Path) -> None:
    """Older fine-tuned checkpoints lack these."""
    for file in ("tokenizer.json", "generation_config.json"):
        if not (folder / file).exists():
            raise ModelError(f"it has no {file}")
    if "no_timestamps_token_id" not in read_json(folder / "generation_config.json"):
        raise ModelError("its generation_config.json does not list Whisper's prompt")


def _torch_passes(folder: Path, options: EngineOptions) -> Passes:
    from transformers import WhisperForConditionalGeneration

    from toolkit.models.asr.whisper.network import TorchPasses
    from toolkit.models.devices import load_pretrained

    return TorchPasses(
        load_pretrained(WhisperForConditionalGeneration, folder, options.device, options.dtype)
    )
