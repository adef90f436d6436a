"""Kaldi's data folders: `wav.scp`, with `text` and `segments` if they are there."""

from __future__ import annotations

import re
from pathlib import Path

from toolkit.analysis.manifest.clip import Clip
from toolkit.errors import InputError, require
from toolkit.io.output import one_line
from toolkit.io.typed_text import number, read_text

# A command in wav.scp is never run. These only decode a file, so the file can be read in their place.
DECODERS = (
    r"(?:flac|cat)(?: -\S+)* (?P<file>[^|]+?)(?: -\S+)*",
    r"sph2pipe(?: -f \w+| -p| -c (?P<channel>[12]))* (?P<file>[^-|][^|]*)",
    r"sox(?: -\w \S+)* (?P<file>[^-|][^|]*?)(?: -[rbcte] \S+)* -",
    r"ffmpeg(?: -(?:v|loglevel) \S+| -nostdin| -y)* -i (?P<file>[^|]+?)(?: -(?:f|ar|ab|ac|acodec) \S+)* -",
)


def read_kaldi(folder: Path) -> list[Clip]:
    sources, texts, segments, speakers = (
        _table(folder / name) for name in ("wav.scp", "text", "segments", "utt2spk")
    )
    clips = []
    for name, segment in (segments or {name: f"{name} 0 -1" for name in sources}).items():
        try:
            source, *fields = segment.split() or [""]
            require(len(fields) in (2, 3), "a segment is a recording, a start, an end and perhaps a channel")
            require(source in sources, f"wav.scp has no {source}")
            start, end = (number(time, "a segment's time") for time in fields[:2])
            path, channel = _recording(sources[source], folder)
            if fields[2:] and channel is None:  # a command that picks a channel leaves no other to choose
                channel = _channel(fields[2])
            text, duration = " ".join(texts.get(name, "").split()) or None, None if end < 0 else end - start
            row = {"id": name, "text": text, "speaker": speakers.get(name)}
            clips.append(Clip(name, path, text, offset=start, duration=duration, channel=channel, row=row))
        except InputError as error:
            raise InputError(f"Cannot read {one_line(name)} in {one_line(folder)}: {error}.") from error
    return clips


def keyed_lines(path: Path) -> dict[str, str]:
    """Lines of a name and the rest, as Kaldi and LibriSpeech keep them."""
    table: dict[str, str] = {}
    for name, rest in re.findall(r"(\S+)(.*)", read_text(path, may_be_blank=path.name != "wav.scp")):
        require(name not in table, f"Cannot read {one_line(path)}: {one_line(name)} is listed twice.")
        table[name] = rest.strip()
    return table


def _table(path: Path) -> dict[str, str]:
    return keyed_lines(path) if path.is_file() else {}


def _channel(written: str) -> int:
    """Kaldi counts from 0, and telephone corpora say A and B."""
    written = {"A": "0", "B": "1"}.get(written.upper(), written)
    require(written.isdecimal(), f"a segment's channel must be a whole number, not {written!r:.40}")
    return int(written)


def _recording(source: str, folder: Path) -> tuple[Path, int | None]:
    """Paths start from the recipe's folder, which is usually two above the data."""
    channel = None
    if source.endswith("|"):
        command = re.sub(r"^\S*/", "", " ".join(source[:-1].split()))
        match = next(filter(None, (re.fullmatch(decoder, command) for decoder in DECODERS)), None)
        if match is None:
            raise InputError("its line in wav.scp is a command, which is not run; list an audio file")
        source, side = match["file"].strip("'\""), match.groupdict().get("channel")
        channel = int(side) - 1 if side else None
    paths = [base / source for base in (folder, *folder.absolute().parents[:3], Path())]
    return next(filter(Path.is_file, paths), paths[0]), channel
