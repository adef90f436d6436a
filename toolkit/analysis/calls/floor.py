"""Who has the floor in a recorded call, where nothing but the sound tells."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from toolkit.analysis.exchanges import Span, SpokenOverlap, SpokenTurn
from toolkit.languages import Language
from toolkit.turn_taking.overlap import OVER, OverlapEvidence, judge_overlap
from toolkit.turn_taking.phrases import closing_question

# In seconds.
HOLD = 1.0  # a speaker who is silent for so long has stopped
YIELD = 0.5  # and so has one who is silent for this long while the other finishes
BRIEF, DRAWN_OUT, MURMURING = 0.75, 1.1, 1.4  # a backchannel's usual and greatest length, and that of several
REFLEX = 0.15  # whoever falls silent sooner after a sound's onset was finishing anyway
RESUME = 0.7  # a user who goes on so soon into a reply was not done,
HESITATION = 2.0  # unless they had paused for longer than this
REACTION = 0.25  # an agent needs so long to answer a pause, or to notice that it is over


@dataclass(frozen=True)
class TalkSpurt(SpokenTurn):
    """What one side says without stopping."""

    confidence: float | None = None  # the recogniser's


def utterances(user: Sequence[Span], agent: Sequence[Span]) -> tuple[list[TalkSpurt], list[TalkSpurt]]:
    """From each side's stretches of speech."""

    def of(own: Sequence[Span], other: Sequence[Span]) -> list[TalkSpurt]:
        theirs = join((TalkSpurt([span]) for span in other), lambda a, b: b.start - a.end < HOLD)
        ends = [each.end for each in theirs if not _is_brief(each)]

        def goes_on(a: TalkSpurt, b: TalkSpurt) -> bool:
            pause = b.start - a.end
            return pause < YIELD or (pause < HOLD and not any(a.end < end < b.start for end in ends))

        return join((TalkSpurt([span]) for span in own), goes_on)

    def resumes(a: TalkSpurt, b: TalkSpurt) -> bool:
        collides = (max(a.end, b.start - RESUME) < reply.start < b.start < reply.end for reply in replies)
        return b.start - a.end < HESITATION and not _is_brief(b) and any(collides)

    replies = of(agent, user)
    return join(of(user, agent), resumes), replies


def join(parts: Iterable[TalkSpurt], goes_on: Callable[[TalkSpurt, TalkSpurt], bool]) -> list[TalkSpurt]:
    joined: list[TalkSpurt] = []
    for part in parts:
        if joined and goes_on(joined[-1], part):
            last = joined.pop()
            part = TalkSpurt([*last.spans, *part.spans], words=f"{last.words} {part.words}".strip())
        joined.append(part)
    return joined


def judge(overlap: SpokenOverlap, language: Language | None) -> str:
    """By its length or, if the call was transcribed in a `language`, by its words as a live session does."""
    sound, stop = overlap.sound, overlap.stop_ms
    if stop is not None and stop < 1000 * REFLEX:
        return "early_turn"
    if language is None:
        brief = _is_brief(sound, DRAWN_OUT if stop is None else BRIEF)
        return "backchannel" if brief and not _is_false_start(overlap) else "interruption"
    evidence = OverlapEvidence(
        voiced=sound.voiced,
        unbroken=0,  # the whole sound has been read, so a drawn-out "okay" need not be feared
        silence=OVER,
        words=sound.words,
        read=sound.voiced,
        confidence=getattr(sound, "confidence", None),
        language=language,
    )
    kind = judge_overlap(evidence)
    if kind == "noise" and _is_false_start(overlap):
        return "interruption"
    answers = kind == "backchannel" and stop is not None and closing_question(overlap.other.words)
    return "early_turn" if answers else kind


def _is_false_start(overlap: SpokenOverlap) -> bool:
    """Whether the agent began in a pause and met the user going on. However soon it stopped, it cut in."""
    sound = overlap.sound
    return overlap.by == "agent" and any(
        start + REACTION <= sound.start < end + REACTION and start + REACTION <= end < sound.end
        for start, end in overlap.other.pauses
    )


def _is_brief(sound: SpokenTurn, longest: float = BRIEF) -> bool:
    return sound.voiced < MURMURING and all(end - start < longest for start, end in sound.spans)
