"""`speech-toolkit say`."""

from __future__ import annotations

import codecs
import itertools
import logging
import queue
import sys
import threading
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolkit.cli.options import with_options
from toolkit.cli.outputs import check_outputs, save_speech
from toolkit.errors import InputError, require
from toolkit.events import Audio, Notice, Samples
from toolkit.generation.chat import Settings
from toolkit.generation.message import MAX_TEXT, check_text
from toolkit.io.output import write_each
from toolkit.models.options import EngineOptions

if TYPE_CHECKING:
    from toolkit.engine import Voice

VOICE_FLAGS = ("voice", "codec", "reference_voice", "device", "dtype", "trust_remote_code", "seed")
READING_FLAGS = ("language", "part_options")
CHUNK_FLAGS = (
    "first_phrase_words",
    "first_chunk_frames",
    "chunk_frames",
    "context_frames",
    "overlap_frames",
    "fade",
)
PIECE = 64  # characters given to the voice in one step
HEAD_START = 0.1  # seconds in which a text that is all there is read, before any model loads
log = logging.getLogger(__name__)


@with_options(only=VOICE_FLAGS + READING_FLAGS + CHUNK_FLAGS)
def say(
    text: Annotated[str, typer.Argument(help="What to say; - streams it from standard input.")],
    out: Annotated[Path | None, typer.Option(help="The audio file to write.")] = None,
    show_words: Annotated[bool, typer.Option(help="Print the spoken form; --out is then optional.")] = False,
    *,
    models: EngineOptions,
    settings: Settings,
) -> None:
    """Speak a text."""
    from toolkit.io.audio_files import check_audio_output

    check_text(text, "the text")
    require(out or show_words, "give --out FILE for the speech, or --show-words for its words alone")
    require(models.language != "auto", "say has no speaker to follow; give --language the text's language")
    if out:
        check_audio_output(out)
    check_outputs({"audio": out}, [models.reference_voice])
    deltas = itertools.dropwhile(lambda d: not d.strip(), _standard_input() if text == "-" else [text])
    first = next(deltas, "")
    require(first, "there is no text to say")
    spoken, shown = itertools.tee(itertools.chain([first], deltas))

    from toolkit import languages
    from toolkit.models.tts import loading as voices
    from toolkit.text.spoken.form import Reader

    if out or models.voice:
        voice: Any = voices.load(models.voice, models)
        form = voice.spoken_form
    else:  # the default voice's words are known without it
        language = languages.language(models.language)
        form = voices.spoken_form(models, language.code, language.script)

    def print_words() -> None:
        reader = Reader(form)
        print(" ".join(reader.read("".join(shown)).split()))
        if reader.notice and not out:
            log.warning("%s", reader.notice)

    sound = partial(save_speech, out, *_speak(voice, spoken, settings)) if out else None
    write_each(sound, print_words if show_words else None)


def _speak(voice: Voice, deltas: Iterable[str], settings: Settings) -> tuple[Samples, int]:
    import numpy as np

    from toolkit.bridge import TextStreamBridge

    bridge, chunks = TextStreamBridge(voice, settings), []
    for event in bridge.events(deltas):
        if isinstance(event, Audio):
            chunks.append(event.samples)
        elif isinstance(event, Notice):
            log.warning("%s", event.message)
    require(chunks, "the text has nothing that can be spoken")
    if bridge.end and bridge.end.reason != "finished":
        log.warning("The voice stopped early (%s): %s", bridge.end.reason, bridge.end.detail)
    return np.concatenate(chunks), bridge.rate


def _standard_input() -> Iterator[str]:
    """Text as soon as it arrives. A thread reads ahead of the voice, so that a fault is known at once."""
    arrived: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    faults: list[Exception] = []

    def read() -> None:
        try:
            for text in _decoded():
                for start in range(0, len(text), PIECE):
                    arrived.put(text[start : start + PIECE])
        except (InputError, OSError) as error:
            faults.append(error)
        finally:
            arrived.put(None)

    (reader := threading.Thread(target=read, daemon=True)).start()
    text = arrived.get()
    reader.join(HEAD_START)
    while text is not None and not faults:
        yield text
        text = arrived.get()
    if faults:
        raise faults[0]


def _decoded() -> Iterator[str]:
    source = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)  # unbuffered, so it waits for no line's end
    decoder, total = codecs.getincrementaldecoder("utf-8-sig")(), 0
    while True:
        data = source.read(8 * MAX_TEXT)
        require(b"\0" not in data, "standard input has NUL characters, as UTF-16 does; save it as UTF-8")
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            raise InputError("standard input is not UTF-8 text") from error
        total += len(text)
        require(total <= MAX_TEXT, f"the text is over the limit of {MAX_TEXT:,} characters")
        yield text
        if not data:
            return
