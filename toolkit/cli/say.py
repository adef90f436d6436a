"""`speech-toolkit say`."""

from __future__ import annotations

import codecs
import itertools
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from toolkit.cli.options import with_options
from toolkit.errors import InputError, require
from toolkit.generation.chat import MAX_TEXT, Settings, check_text
from toolkit.models.options import EngineOptions

VOICE_FLAGS = ("voice", "codec", "reference_voice", "device", "dtype", "trust_remote_code", "seed")
CHUNK_FLAGS = (
    "first_phrase_words",
    "first_chunk_frames",
    "chunk_frames",
    "context_frames",
    "overlap_frames",
    "fade",
)
log = logging.getLogger(__name__)


@with_options(only=VOICE_FLAGS + CHUNK_FLAGS)
def say(
    text: Annotated[str, typer.Argument(help="What to say; - streams it from standard input.")],
    out: Annotated[Path, typer.Option(help="The audio file to write.")],
    *,
    models: EngineOptions,
    settings: Settings,
) -> None:
    """Speak a text."""
    import numpy as np

    from toolkit.bridge import TextStreamBridge
    from toolkit.streams.files import check_audio_output, save_audio

    check_text(text, "the text")
    check_audio_output(out)
    deltas = itertools.dropwhile(lambda d: not d.strip(), _standard_input() if text == "-" else [text])
    first = next(deltas, "")
    require(first, "there is no text to say")

    from toolkit.models.loading import load_voice

    bridge = TextStreamBridge(load_voice(models, warm=False), settings)
    chunks = list(bridge.stream(itertools.chain([first], deltas)))
    require(chunks, "the text has nothing that can be spoken")
    samples = np.concatenate(chunks)
    save_audio(out, samples, bridge.rate)
    if bridge.end and bridge.end.reason != "finished":
        log.warning("The voice stopped early (%s): %s", bridge.end.reason, bridge.end.detail)
    log.info("Wrote %.1f s to %s", len(samples) / bridge.rate, out)


def _standard_input() -> Iterator[str]:
    """Text as soon as it arrives, without waiting for the end of a line."""
    decoder, total = codecs.getincrementaldecoder("utf-8-sig")(), 0
    while True:
        data = sys.stdin.buffer.read1(4096)  # type: ignore[union-attr]
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            raise InputError("standard input is not UTF-8 text") from error
        require(
            (total := total + len(text)) <= MAX_TEXT, f"the text is over the limit of {MAX_TEXT:,} characters"
        )
        yield text
        if not data:
            return
