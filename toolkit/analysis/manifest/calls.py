"""A recorded call's turns, from the times of its words or else from its sound."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from toolkit.analysis.calls.options import CallOptions
from toolkit.analysis.manifest.clip import Clip, LabelledTurn
from toolkit.analysis.manifest.rows import json_rows
from toolkit.errors import InputError, require
from toolkit.io.audio_files import read_blocks
from toolkit.io.output import one_line
from toolkit.io.typed_text import number, read_text, unique_fields

PAUSE = 0.2  # seconds; a speaker's words that are closer than this are one stretch of speech
WORD_FIELDS = ("speaker", "word", "start", "end")


class _Speech(NamedTuple):
    start: float
    end: float
    speaker: str
    text: str


def with_turns(clip: Clip) -> Clip:
    """As a call, if it has a speaker on each of two sides and no label says that it is a single turn."""
    single = clip.kind or clip.conversation or clip.speech_end or clip.onset or clip.offset or clip.output
    if not clip.path or clip.turns or single or (clip.text and clip.row and not clip.agent):
        return clip
    try:
        with closing(read_blocks(clip.path, stop=0.01)) as blocks:
            if not clip.agent and len(next(blocks).channels) != 2:
                return clip
        from toolkit.analysis.calls.hearing import CallListener  # which imports this package

        call = CallListener(CallOptions()).hear(clip)
    except InputError:  # it is no call, or it will fail when it is played
        return clip
    if not (call.user and call.agent):
        return clip
    turns = tuple(
        LabelledTurn(turn["user_start"], turn["user_end"], "", turn["agent_start"])
        for turn in call.turn_rows()
        if turn["user_start"] < (clip.duration or call.seconds)
    )
    return replace(clip, text=None, channel=clip.channel if clip.agent else call.audio.channel, turns=turns)


def read_turns(path: Path, channel: int) -> tuple[LabelledTurn, ...]:
    """The turns of the speaker on `channel`. The speakers' names, sorted, are in the channels' order.

    A turn lasts until the other speaker takes the floor. Speech that lies wholly within the other's, as a
    backchannel does, takes no turn and ends none.
    """
    text = read_text(path)
    try:
        stretches = _stretches(_word(line, row) for line, row in json_rows(text))
        speakers = sorted({stretch.speaker for stretch in stretches})
        require(len(speakers) == 2, f"a call has 2 speakers, and this has {len(speakers)}")
        require(channel in (0, 1), f"a call has channels 0 and 1, not {channel}")
    except InputError as error:
        raise InputError(f"{one_line(path)}: {error}") from error
    floor: list[_Speech] = []
    for stretch in stretches:
        if not floor or stretch.end > floor[-1].end:
            floor.append(stretch)
    turns = [_joined(*run) for _, run in groupby(floor, key=lambda stretch: stretch.speaker)]
    answers = [*(turn.start for turn in turns[1:]), None]
    return tuple(
        LabelledTurn(turn.start, turn.end, turn.text, answer)
        for turn, answer in zip(turns, answers, strict=True)
        if turn.speaker == speakers[channel]
    )


def _word(line: int, row: Mapping[str, Any]) -> _Speech:
    fields = unique_fields(row.items())
    require(fields.keys() >= set(WORD_FIELDS), f"line {line} needs {', '.join(WORD_FIELDS)}")
    start, end = (number(fields[name], f"{name} on line {line}") for name in ("start", "end"))
    require(0 <= start <= end, f"the word on line {line} cannot last from {start} to {end} s")
    return _Speech(start, end, str(fields["speaker"]), str(fields["word"]).strip())


def _stretches(words: Iterable[_Speech]) -> list[_Speech]:
    stretches: list[_Speech] = []
    for word in sorted(words, key=lambda word: (word.speaker, word.start)):
        goes_on = (
            stretches and stretches[-1].speaker == word.speaker and word.start - stretches[-1].end < PAUSE
        )
        stretches.append(_joined(stretches.pop(), word) if goes_on else word)
    return sorted(stretches)


def _joined(*parts: _Speech) -> _Speech:
    return parts[0]._replace(end=max(part.end for part in parts), text=" ".join(part.text for part in parts))
