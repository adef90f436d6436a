"""The clips of a benchmark: from a manifest, a folder or one audio file."""

from __future__ import annotations

import csv
import io
import json
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolkit.analysis.typed_text import field_name, number, read_text, unique_fields
from toolkit.errors import InputError, require
from toolkit.generation.chat import check_text
from toolkit.streams.output import PathLike, one_line

COLUMNS = {  # each with the names that data sets give it, best first
    "audio": ("audio", "audio_filepath", "audio_path", "file_name", "filename", "path", "file", "wav"),
    "text": ("text", "transcript", "transcription", "sentence"),
    "speech_end": ("speech_end", "speech_end_s", "speech_end_seconds"),
}
AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".opus", ".webm", ".aiff", ".aif", ".caf")
FOLDER_MANIFESTS = ("manifest.jsonl", "manifest.csv", "metadata.jsonl")
DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 50
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")  # in place of a number

_Records = Iterator[tuple[int, Mapping[str, Any]]]  # with the line that each begins on


@dataclass(frozen=True)
class Clip:
    """One recording of a user's turn."""

    name: str  # as the manifest spells it; results know the clip by this
    path: Path
    text: str | None = None  # what is said
    speech_end: float | None = None  # seconds into the clip

    def __post_init__(self) -> None:
        check_text(self.text or "", "text")
        require((self.speech_end or 0) >= 0, f"speech_end must be 0 or more, not {self.speech_end}")


def read_manifest(source: PathLike) -> list[Clip]:
    """The clips that a manifest lists, or that a folder holds. No audio is read.

    A manifest is JSON Lines, a JSON list or CSV, with paths that start from its own folder.
    """
    path = Path(source)
    if path.is_dir():
        listed = next((path / name for name in FOLDER_MANIFESTS if (path / name).is_file()), None)
        return read_manifest(listed) if listed else _folder(path)
    if path.suffix.lower() in AUDIO_SUFFIXES:
        return [_with_sidecar(path, path.name)]
    text = read_text(path)
    is_json = re.match(r"(\s*(#|//).*\n)*+\s*(\{|\[\s*[{\]])", text)
    try:
        clips = _clips(_json_records(text) if is_json else _table_records(text), path.parent)
        require(clips, "it lists no clips")
    except InputError as error:
        raise InputError(f"Cannot read {one_line(path)}: {one_line(error)}.") from error
    return clips


def _folder(folder: Path) -> list[Clip]:
    names = sorted(
        path.relative_to(folder) for path in folder.rglob("*") if path.suffix.lower() in AUDIO_SUFFIXES
    )
    shown = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    require(shown, f"There are no audio files in {one_line(folder)}.")
    return [_with_sidecar(folder / name, name.as_posix()) for name in shown]


def _with_sidecar(path: Path, name: str) -> Clip:
    sidecar = path.with_suffix(".txt")
    has_text = sidecar.is_file() and sidecar.stat().st_size
    return Clip(name, path, " ".join(read_text(sidecar).split()) if has_text else None)


def _clips(records: _Records, folder: Path) -> list[Clip]:
    clips: dict[str, Clip] = {}
    for line, record in records:
        try:
            clip = _clip(record, folder)
            require(clip.name not in clips, f"{clip.name} is listed twice")
        except InputError as error:
            raise InputError(f"line {line}: {error}") from error
        clips[clip.name] = clip
    return list(clips.values())


def _clip(record: Mapping[str, Any], folder: Path) -> Clip:
    audio, text, end = (next((record[n] for n in names if n in record), None) for names in COLUMNS.values())
    require(isinstance(audio, str) and audio.strip(), "there is no path under 'audio'")
    require(not isinstance(text, dict | list | bool), "text must be a string")
    name = str(audio).strip()
    check_text(name, "the path")
    return Clip(
        unicodedata.normalize("NFC", name).replace("\\", "/"),
        _locate(name, folder),
        None if text is None else " ".join(str(text).split()) or None,
        None if str(end).strip().lower() in MISSING else number(end, "speech_end"),
    )


def _locate(name: str, folder: Path) -> Path:
    """The file meant, even if the manifest has Windows' separators or the other encoding of accents."""
    slashed = name.replace("\\", "/")
    spellings = (name, slashed, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed))
    paths = (folder / os.path.expanduser(s) if s.startswith("~/") else folder / s for s in spellings)  # noqa: PTH111
    return next(filter(os.path.exists, paths), folder / slashed)


def _json_records(text: str) -> _Records:
    """Objects one after another or in a list, each on any number of lines."""
    decoder = json.JSONDecoder(object_pairs_hook=unique_fields, strict=False)
    between = re.compile(r"(?:[\s,\[\]]+|(?:#|//).*)*+")
    position, counted, line = 0, 0, 1
    while (gap := between.match(text, position)) and (position := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, position), position
        try:
            record, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise InputError(f"line {line} is not valid JSON ({error.msg})") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"line {line}: {error}") from error
        require(isinstance(record, dict), f"line {line} is not a JSON object")
        yield line, record


def _table_records(text: str) -> _Records:
    lines = io.StringIO(text).readlines()
    skipped, delimiter, header = _find_header(lines)
    for name in {name for names in COLUMNS.values() for name in names}:
        require(header.count(name) < 2, f"there are two columns named {name!r}")
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True)
    line, width = skipped + 1, len(header)
    try:
        for cells in reader:
            raw = lines[line - 1 : skipped + reader.line_num]
            if len(raw) > 1:  # a stray quote must not swallow the rows after it
                list(csv.reader(raw, delimiter=delimiter, skipinitialspace=True, strict=True))
            comment = raw[0].startswith("#") and not cells[0].lower().endswith(AUDIO_SUFFIXES)
            if "".join(cells).strip() and not comment and list(map(field_name, cells)) != header:
                too_many = (
                    f"line {line} has more cells than the header; put quotes round any with {delimiter!r}"
                )
                require(not "".join(cells[width:]).strip(), too_many)
                yield line, dict(zip(header, cells, strict=False))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line} may have a quote that is not closed ({error})") from error


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The number of lines up to the end of the header, its delimiter and its names. Titles may precede it."""
    for count, line in enumerate(lines[:MAX_TITLE_LINES], 1):
        splits = [
            (d, next(csv.reader([line[:10_000]], delimiter=d, skipinitialspace=True))) for d in DELIMITERS
        ]
        delimiter, cells = max(splits, key=lambda split: len(split[1]))
        header = [field_name(cell) for cell in cells]
        if not line.startswith("# ") and set(header) & set(COLUMNS["audio"]):
            return count, delimiter, header
    raise InputError(
        "it has no header with an 'audio' column, and is neither JSON Lines nor a known audio file"
    )
