"""Conversations with a synthetic user, so that an experiment needs no recordings."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from toolkit.analysis.manifest import Clip
from toolkit.analysis.replay import replay, replay_clock
from toolkit.analysis.trace import Trace
from toolkit.bridge import TextStreamBridge
from toolkit.conversation import Conversation
from toolkit.engine import Engine, Voice
from toolkit.errors import require
from toolkit.events import Samples
from toolkit.generation.chat import Settings
from toolkit.io.audio_files import save_audio
from toolkit.io.output import PathLike
from toolkit.models.loading import load_voice
from toolkit.session import StreamingSession
from toolkit.streams.audio import resample
from toolkit.streams.player import first_audible
from toolkit.turn_taking import TurnTaking

RATE = 16_000
ENGLISH_USER = "en_US-john-medium"
SCRIPTED = Path(__file__).with_name("scripted.csv")  # conversations with what a right reply contains
PAUSE = re.compile(r"\[pause (\d{1,2}(?:\.\d+)?) ?s?\]", re.IGNORECASE)
WHOLE_SENTENCES = Settings(first_phrase_words=20)  # nobody waits for this speech, so it need not start early


@functools.lru_cache(maxsize=4)
def user_voice(name: str | None, language: str) -> Voice:
    """The synthetic user's. In English its default differs from the assistant's."""
    return load_voice(name or (ENGLISH_USER if language == "en" else None), language=language, warm=False)


def synthesise(voice: Voice | Engine, text: str) -> Samples:
    """`text` spoken, at `RATE`. `[pause 0.8]` within it is a hesitation of so many seconds."""
    bridge, (*parts, last) = TextStreamBridge(voice, WHOLE_SENTENCES), PAUSE.split(text)

    def speak(words: str) -> Samples:
        chunks = list(bridge.stream([words]))
        require(chunks, "the text has nothing that can be spoken")
        return resample(np.concatenate(chunks), bridge.rate, RATE)

    pieces = []
    for words, seconds in zip(parts[::2], parts[1::2], strict=True):
        speech = speak(words.rstrip(" ,") + ",")  # so that it does not fall as a sentence's end does
        pieces += [speech[: audible_length(speech)], np.zeros(round(float(seconds) * RATE), np.float32)]
    return np.concatenate([*pieces, speak(last)])


def audible_length(samples: Samples) -> int:
    """Samples up to the last audible one."""
    return len(samples) - (first_audible(samples[::-1]) or 0)


def spoken_words(text: str) -> str:
    return " ".join(PAUSE.sub(" ", text).split())


def write_clips(voice: Voice | Engine, texts: Iterable[str], folder: PathLike) -> list[Clip]:
    """A WAV file in `folder` for each text, as `bench` and `sweep` take them."""
    clips = []
    for number, text in enumerate(texts, start=1):
        path = Path(folder, f"{number:03}.wav")
        save_audio(path, synthesise(voice, text), RATE)
        clips.append(Clip(path.name, path, spoken_words(text)))
    return clips


def converse(
    engine: Engine,
    utterances: Iterable[Samples],
    settings: Settings | None = None,
    turn_taking: TurnTaking | None = None,
    rate: int = RATE,
) -> Trace:
    """The trace of one hands-free conversation. Work takes its real time, and waiting is skipped."""
    with StreamingSession(engine, settings, clock=replay_clock(engine)) as session:
        trace, conversation = Trace.record(session), Conversation(session, turn_taking)
        for samples in utterances:
            replay(conversation, samples, rate)
    return trace
