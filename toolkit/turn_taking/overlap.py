"""Whether a sound over a reply claims the floor (a barge-in), or is only a backchannel or a noise."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from toolkit.languages import LANGUAGES, Language, bare
from toolkit.turn_taking.phrases import begins, beyond, made_of

Decision = Literal["undecided", "backchannel", "noise", "interruption"]

# In seconds.
OVER = 0.25  # a silence that ends a sound
WHOLE_WORD = 0.4  # before this, the recogniser guesses at half a word
DRAWN_OUT = 0.5  # an "um" this long asks for the floor, and is not half of "mm-hmm"
LONGEST_BACKCHANNEL = 0.75  # unbroken
LONGEST_SOUND = 1.4  # of speech in all

# The recogniser's confidence. It makes words of a murmur too, but seldom sure ones.
SURE_OF_ONE, SURE, LIKELY, GUESSED = 0.6, 0.5, 0.3, 0.1
FAINT_DB, FADED_DB = 20, 27  # below the user's voice: too faint to begin speech, and to go on with it
CLAIMS = frozenset({"no", "but", "what", "why", "sorry", "actually", "hey", "pardon", "excuse"})
NOISES = re.compile(r"a?(?:ha-?)+h?|(?:he-?){2,}|heh|ahem|u+gh+|a+ch+oo+|coughs?|laughs?|laughter|sighs?")


@dataclass(frozen=True)
class OverlapEvidence:
    """All that is known at one moment of a sound over a reply. Times are in seconds."""

    voiced: float  # of speech in all
    unbroken: float  # of its latest stretch
    silence: float  # since then
    words: str | None = None  # None until it has been read
    read: float = 0.0  # how much of the speech the words cover
    confidence: float | None = None
    language: Language = LANGUAGES["en"]
    answers: bool = False  # the reply has ended meanwhile, with a question


def judge_overlap(sound: OverlapEvidence) -> Decision:
    """Neither length nor the first word decides alone: "wait" is short, and "yeah, I mean…" goes on."""
    if sound.words is None:
        return "undecided"
    language, confidence = sound.language, 1.0 if sound.confidence is None else sound.confidence
    words = " ".join(word for word in bare(sound.words).split() if not NOISES.fullmatch(word))
    content = beyond(words, language.backchannels)
    whole = sound.silence > 0 and sound.read >= sound.voiced
    urgent = CLAIMS.intersection(content) or len(beyond(words, language.silencers)) < len(words.split())
    if urgent and confidence >= (GUESSED if whole or sound.read >= DRAWN_OUT else LIKELY):
        return "interruption"
    opening = sound.silence < OVER and begins(content, language.backchannels)  # "I" of "I see"
    sure = confidence >= (SURE if len(content) > 1 else SURE_OF_ONE)
    if content and sure and not opening and (whole or sound.read >= WHOLE_WORD):
        return "interruption"
    spoken = bool(words) and (confidence >= GUESSED or not content)
    hesitant = made_of(" ".join(content), language.fillers) and sound.read >= DRAWN_OUT
    if spoken and (hesitant or sound.unbroken >= LONGEST_BACKCHANNEL or sound.voiced >= LONGEST_SOUND):
        return "interruption"
    if sound.voiced >= LONGEST_SOUND and sound.read >= LONGEST_BACKCHANNEL:
        return "interruption" if len(content) > 2 else "noise"
    if not whole or sound.silence < OVER:
        return "undecided"
    if spoken and sound.answers:
        return "interruption"
    return "backchannel" if spoken else "noise"


def is_faint(below: float, ongoing: bool) -> bool:
    """Whether speech so many decibels `below` the user's is someone else's. Their own words fade, too."""
    return below > (FADED_DB if ongoing else FAINT_DB)
