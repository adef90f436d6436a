"""The samples of Full-Duplex-Bench 1.0 and 1.5: a folder each, with `input.wav` and its labels."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from toolkit.analysis.manifest.clip import Clip
from toolkit.analysis.manifest.rows import json_rows
from toolkit.errors import InputError
from toolkit.io.output import one_line
from toolkit.io.typed_text import number, read_text

LABELS = ("pause", "turn_taking", "interrupt", "transcription", "metadata")
_OWN_AUDIO = re.compile(r"(clean_)?(input|output(-[0-9a-f]{8})?)\.wav")  # a sweep tags its outputs


def read_sample(folder: Path, audio: list[str]) -> list[Clip]:
    """No clips, if the folder with these audio files is no sample. A clip's row holds the labels."""
    if "input.wav" not in audio:
        return []
    labels = {name: _rows(file) for name in LABELS if (file := folder / f"{name}.json").is_file()}
    if not labels and (not all(map(_OWN_AUDIO.fullmatch, audio)) or (folder / "input.txt").exists()):
        return []
    try:
        text, start, end = _speech(labels)
    except InputError as error:
        raise InputError(f"Cannot read the labels in {one_line(folder)}: {error}.") from error
    context = next((row.get("context_text") for row in labels.get("metadata", ())), None)
    return [
        Clip(
            name,
            folder / name,
            said or None,
            ends,
            onset=begins,
            output=folder / name.replace("input", "output"),
            row=labels,
        )
        for name, said, begins, ends in (
            ("input.wav", text, start, end),
            ("clean_input.wav", str(context or ""), None, None),
        )
        if name in audio
    ]


def _rows(file: Path) -> list[dict[str, Any]]:
    text = read_text(file, may_be_blank=True)
    try:
        return [row for _, row in json_rows(text)]
    except InputError as error:
        raise InputError(f"Cannot read {one_line(file)}: {error}.") from error


def _speech(labels: dict[str, Any]) -> tuple[str, float | None, float | None]:
    """What `input.wav` says, and when the turn that is measured begins and ends.

    An interruption follows a question of its own, whose answer is no part of that turn.
    """
    start = None
    match labels:
        case {"interrupt": [{"timestamp": [start, end]} as label]}:
            words = [label.get("context"), label.get("interrupt")]
        case {"metadata": [{"timestamps": [start, end]} as label]}:
            words = [label.get("context_text"), label.get("current_turn_text")]
        case {"turn_taking": [{"timestamp": [end, *_]}]}:
            words = _transcript(labels.get("transcription", []))
        case _:
            words, end = _transcript(labels.get("transcription", [])), None
    begins, ends = (None if time is None else number(time, "a timestamp") for time in (start, end))
    return " ".join(str(word) for word in words if word), begins, ends


def _transcript(rows: list[dict[str, Any]]) -> list[Any]:
    """Its rows are words, or speakers with their words. The user speaks first, and the other is not heard."""
    if speakers := [words for row in rows if isinstance(words := row.get("item"), list) and words]:
        rows = min(speakers, key=lambda words: _start(words[0]))
    return [word.get("text") for word in rows if isinstance(word, dict)]


def _start(word: object) -> float:
    match word:
        case {"timestamp": [start, *_]}:
            return number(start, "a timestamp")
    raise InputError("a word in transcription.json has no timestamp")
