"""Stock phrases in a transcript, and the question that closes a reply."""

from __future__ import annotations

import re
from collections.abc import Collection

from toolkit.languages import Language, bare

LONGEST = 4  # words in a phrase
POLITE = frozenset({"please", "just", "now", "a moment", "a minute", "a second", "no", "hey", "thanks"})
SENTENCE = re.compile(r"\w(?:[^.!?。！？؟\n]|\.(?=\w))*[.!?。！？؟]*")
REQUEST = r"^(?:(?:please|just|so|and|now|if .*?,) )*(?:say|tell me|let me know|confirm|answer|reply)\b"
ASKS = re.compile(rf"[?？؟]|{REQUEST}", re.IGNORECASE)  # a request is known in English only


def beyond(text: str, phrases: Collection[str]) -> list[str]:
    """The words of `text` that are in none of the `phrases`."""
    words, rest = bare(text).split(), []
    while words:
        size = next((n for n in range(LONGEST, 0, -1) if " ".join(words[:n]) in phrases), 0)
        rest += [] if size else words[:1]
        del words[: size or 1]
    return rest


def made_of(text: str, phrases: Collection[str]) -> bool:
    return bool(bare(text)) and not beyond(text, phrases)


def begins(words: list[str], phrases: Collection[str]) -> bool:
    """Whether one of the `phrases` opens with these words and has more."""
    return any(phrase.startswith(" ".join([*words, ""])) for phrase in phrases)


def asks_for_silence(text: str, language: Language) -> bool:
    """As "Okay, stop talking, please" does, and "Stop the music" does not."""
    padding = language.backchannels | language.fillers | POLITE
    return made_of(text, language.silencers | padding) and not made_of(text, padding)


def closing_question(reply: str) -> str:
    """The end of a reply that calls for an answer, from the first of its last two sentences that does so."""
    sentences = list(SENTENCE.finditer(reply))[-2:]
    return next((reply[sentence.start() :] for sentence in sentences if ASKS.search(sentence[0])), "")
