"""Whether a sound over a reply claims the floor (a barge-in), or is only a backchannel or a noise."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from toolkit.languages import LANGUAGES, Language, bare
from toolkit.turn_taking.phrases import begins, beyond

Decision = Literal["undecided", "backchannel", "noise", "interruption"]

# In seconds.
OVER = 0.25  # a silence that ends a sound
WHOLE_WORD = 0.4  # before this, the recogniser guesses at half a word
CLAIMING = 0.41  # what the detector marks of half a second of speech
DRAWN_OUT = 0.5  # from here, a word that claims the floor counts even if it is only guessed
UNFINISHED = 0.62  # and from here any word does, though the sound goes on and may yet prove a backchannel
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
    answers: bool = False  # it began over the reply's closing question
    played: bool = False  # the reply has come to its end meanwhile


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
    enough = sound.read >= CLAIMING or len(content) > 2 if whole else sound.read >= UNFINISHED
    if content and enough and not opening:
        return "interruption"  # however unsure: a telephone line lets only fragments through
    spoken = bool(words) and (confidence >= GUESSED or not content)
    if spoken and (sound.unbroken >= LONGEST_BACKCHANNEL or sound.voiced >= LONGEST_SOUND):
        return "interruption"
    if sound.voiced >= LONGEST_SOUND and sound.read >= LONGEST_BACKCHANNEL:
        return "noise"
    if not whole or sound.silence < OVER:
        return "undecided"
    if spoken and sound.answers:
        return "interruption" if sound.played else "undecided"  # the question is left to finish
    return "backchannel" if spoken else "noise"


def is_faint(below: float, ongoing: bool) -> bool:
    """Whether speech so many decibels `below` the user's is someone else's. Their own words fade, too."""
    return below > (FADED_DB if ongoing else FAINT_DB)
