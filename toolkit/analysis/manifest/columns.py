"""What the columns of a manifest mean."""

from __future__ import annotations

import ast
import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from toolkit.analysis.manifest.calls import read_turns
from toolkit.analysis.manifest.clip import KINDS, MISSING, Clip
from toolkit.analysis.manifest.rows import AUDIO_SUFFIXES, COLUMN_OF, COLUMNS, Rows, is_audio, once_each
from toolkit.errors import InputError, require
from toolkit.generation.message import check_text
from toolkit.io.typed_text import field_name, number, unique_fields

NUMBERS = ("speech_end", "onset", "until", "offset", "duration", "channel")
AUDIO_FOLDERS = ("", "clips", "wavs", "wav", "audio", "data")  # Common Voice has clips, LJSpeech wavs
TRUTH = {
    **dict.fromkeys(("true", "yes", "y", "x", "1", "1.0", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("false", "no", "n", "0", "0.0", "falsch", "faux", "falso", *MISSING), False),
}
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_KIND = re.compile(  # without marks; the words outside a group mean an ordinary turn
    r"(?:user)?(?:(?P<backchannel>backchannel)|(?P<interruption>interrupt(?:ion)?|bargein)|"
    r"(?P<noise>noise)|turn|utterance|question|conversation|read|spontaneous|normal)s?|speech"
)


def to_clips(rows: Rows, folder: Path) -> list[Clip]:
    _check_thousands(rows)
    ids = _id_column([row for _, row in rows], folder)
    clips: dict[str, Clip] = {}
    uses: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for line, row in rows:
        try:
            clip = _clip(row, folder, ids, line)
            if label := unicodedata.normalize("NFC", clip.conversation or ""):
                first = spellings.setdefault(
                    unicodedata.normalize("NFKC", label).casefold().rstrip("."), label
                )
                require(
                    first == label, f"conversation {label!r:.40} may or may not be {first!r:.40}; rename one"
                )
                uses[label] += 1
                clip = replace(clip, name=f"{label}#{uses[label]}", conversation=label)
            elif not clip.path and clip.name in clips:  # a script may say the same again
                uses[clip.name] += 1
                clip = replace(clip, name=f"{clip.name} ({uses[clip.name] + 1})")
            require(clip.name not in clips, f"{clip.name} is listed twice")
        except InputError as error:
            raise InputError(f"line {line}: {error}") from error
        clips[clip.name] = clip
    return list(clips.values())


def _check_thousands(rows: Rows) -> None:
    """An offset of 1,234 is a second or twenty minutes, unless the other numbers show the decimal mark."""
    times = [
        (line, column, cell.strip())
        for line, row in rows
        for key, cell in row.items()
        if (column := COLUMN_OF.get(field_name(key))) in NUMBERS and isinstance(cell, str)
    ]
    mark = "," if any("," in cell and not _THOUSANDS.fullmatch(cell) for *_, cell in times) else "."
    for line, column, cell in times:
        if column in ("offset", "onset", "until") and _THOUSANDS.fullmatch(cell):
            require(
                mark in cell, f"line {line}: {column} {cell} may be thousands; leave out the mark, or add a 0"
            )


def _id_column(rows: list[dict[str, Any]], folder: Path) -> str | None:
    """Where no column is the audio, a column of ids that names recordings."""
    keys = dict.fromkeys(key for row in rows for key in row)
    if any(field_name(key) in COLUMNS["audio"] for key in keys):
        return None
    for key in keys:
        names = [str(row[key]).strip() for row in rows if _given(row.get(key))]
        distinct = field_name(key) not in COLUMN_OF and len(set(names)) == len(names)
        are_ids = distinct or field_name(key) in ("id", "recording", "recording_id")  # which segments share
        if are_ids and any(is_audio(_find(name, folder)) for name in names):
            return key
    return None


def _clip(row: Mapping[str, Any], folder: Path, ids: str | None, line: int) -> Clip:
    fields = unique_fields(row.items())
    cell = {
        column: next((fields[n] for n in names if n in fields), None) for column, names in COLUMNS.items()
    }
    if ids is not None:
        cell["audio"] = _text(row.get(ids), ids)
    end, onset, until, offset, duration, channel = (
        number(cell[name], name) if _given(cell[name]) else None for name in NUMBERS
    )
    require(not (channel or 0) % 1, f"channel must be a whole number, not {channel}")
    audio, text = _audio(cell["audio"], row), _text(cell["text"], "text")
    conversation, language, kind = (
        _text(cell[name], name) if _given(cell[name]) else None
        for name in ("conversation", "language", "kind")
    )
    goal = _text(cell["goal"], "goal") if _given(cell["goal"]) and not audio else None
    typed = TRUTH.get(str(cell["typed"]).strip().lower())
    require(typed is not None, f"typed must be true or false, not {cell['typed']!r:.40}")
    name = unicodedata.normalize("NFC", audio).replace("\\", "/") if audio else goal or text or ""
    name += f":{channel:g}" if channel else ""
    name += f"@{round(start, 3)}" if (start := (offset or 0) + (onset or 0)) else ""
    words = cell["words"].strip() if isinstance(cell["words"], str) else ""
    is_call = words.lower().endswith(".json")
    require(not (is_call and offset), "a call with `words` cannot have an offset")
    return Clip(
        name,
        locate(audio, folder) if audio else None,
        text,
        end,
        conversation=conversation,
        expect=_alternatives(cell["expect"]),
        kind=_kind(kind) if kind else None,
        onset=onset,
        until=until,
        language=language,
        offset=offset or 0.0,
        duration=duration,
        channel=None if channel is None and not is_call else int(channel or 0),
        turns=read_turns(locate(words, folder), int(channel or 0)) if is_call else (),
        agent=locate(str(cell["agent"]).strip(), folder) if _given(cell["agent"]) else None,
        row=row,
        line=line,
        expect_calls=_calls(cell["expect_calls"]),
        typed=bool(typed),
        **(_caller(goal, cell) if goal else {}),
    )


def _caller(goal: str, cell: Mapping[str, Any]) -> dict[str, Any]:
    facts, script = cell["facts"], _structure(cell["script"], "script") or []
    require(isinstance(script, list), "script must be a list of what the caller says")
    return {
        "goal": goal,
        "facts": json.dumps(facts, ensure_ascii=False)
        if isinstance(facts, dict | list)
        else _text(facts, "facts"),
        "script": tuple(filter(None, (_text(said, "script") for said in script))),
        "repeat": int(number(cell["repeat"], "repeat")) if script and _given(cell["repeat"]) else 0,
    }


def _calls(value: object) -> Any:
    require(
        not re.fullmatch(r"(?i)'\s*none\s*'", repr(value)), "write [] for no calls, or leave the cell empty"
    )
    calls = _structure(value, "expect_calls")
    return [calls] if isinstance(calls, dict) else calls


def _structure(value: object, column: str) -> Any:
    """JSON in a cell. A spreadsheet may have curled or doubled its quotes, and pandas writes Python."""
    if not (isinstance(value, str) and _given(value)):
        return value if _given(value) else None
    straight = re.sub("[“”„]", '"', text := " ".join(value.split()))
    for spelling in (text, straight, straight.strip('"').replace('""', '"'), re.sub("[‘’]", "'", straight)):
        with suppress(json.JSONDecodeError, RecursionError):
            return json.loads(spelling, object_pairs_hook=once_each)
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(spelling)
    raise InputError(f"{column} is not valid JSON: {text!r:.80}")


def _given(value: object) -> bool:
    return str(value).strip().lower() not in MISSING


def _text(value: object, column: str) -> str | None:
    require(not isinstance(value, dict | list | bool), f"{column} must be a string")
    value = int(value) if isinstance(value, float) and value.is_integer() else value  # pandas writes 4 as 4.0
    return None if value is None else " ".join(str(value).split()) or None


def _kind(written: str) -> str | None:
    if known := _KIND.fullmatch(field_name(written).replace("_", "")):
        return known.lastgroup
    raise InputError(
        f"kind must be one of {', '.join(KINDS)} or turn, not {written!r:.40}; "
        "rename the column if it means something else"
    )


def _alternatives(value: object) -> tuple[str, ...]:
    if not isinstance(value, list):
        text = _text(value, "expect") or ""
        value = _list(text) if text.startswith("[") and text.endswith("]") else text.split("|")
    return tuple(filter(None, (_text(each, "expect") for each in value)))


def _list(text: str) -> list[object]:
    """A list in a cell, as JSON or Python writes it, or as it is typed."""
    try:
        return list(yaml.load(re.sub("[“”]", '"', text), yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"expect is no valid list: {text!r:.60}; put | between alternatives") from error


def _audio(value: object, row: Mapping[str, Any]) -> str | None:
    """A row without audio is spoken by a voice, so a recording under another name must not pass for that."""
    path = value.get("path") if isinstance(value, dict) else value  # as Hugging Face's datasets exports it
    if isinstance(path, str) and path.strip():
        check_text(path, "the path")
        return path.strip()
    require(value is None or isinstance(value, str), "there is no path under 'audio'")
    for column, other in row.items():
        sentence = field_name(column) in COLUMN_OF and " " in str(other).strip()
        require(
            sentence or not is_audio(other),
            f"there is no path under 'audio'; rename {column!r} if that is it",
        )
    return None


def locate(name: str, folder: Path) -> Path:
    return Path(_find(name, folder) or folder / name.replace("\\", "/"))


def _find(name: str, folder: Path) -> str | None:
    """The file meant, even with Windows' separators, the other encoding of accents, or no extension."""
    name = os.path.expanduser(name) if name.startswith("~/") else name  # noqa: PTH111
    slashed = name.replace("\\", "/")
    spellings = (name, slashed, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed))
    paths = (
        os.path.join(folder, inner, spelling + suffix)  # noqa: PTH118 (a corpus has a million rows)
        for suffix in (("",) if is_audio(name) else (*AUDIO_SUFFIXES, ".WAV", ""))
        for inner in AUDIO_FOLDERS
        for spelling in dict.fromkeys(spellings)
    )
    return next((path for path in paths if os.path.isfile(path)), None)  # noqa: PTH113
