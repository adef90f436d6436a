"""Folders of recordings, with their transcripts wherever the common corpora keep them."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from toolkit.analysis.manifest.calls import read_turns
from toolkit.analysis.manifest.clip import Clip
from toolkit.analysis.manifest.columns import to_clips
from toolkit.analysis.manifest.full_duplex_bench import read_sample
from toolkit.analysis.manifest.kaldi import keyed_lines, read_kaldi
from toolkit.analysis.manifest.rows import is_audio, read_rows
from toolkit.errors import InputError, require
from toolkit.io.output import one_line
from toolkit.io.typed_text import read_text

LISTINGS = (  # best first
    *(f"{stem}.{suffix}" for stem in ("manifest", "metadata") for suffix in ("jsonl", "csv", "tsv")),
    "wav.scp", "validated.tsv", "test.tsv", "dev.tsv", "train.tsv", "manifest.json",
)  # fmt: skip
SIDECARS = (".txt", ".lab", ".normalized.txt")
log = logging.getLogger(__name__)


def read_listing(path: Path) -> list[Clip]:
    """The clips that a file lists: a manifest, or one of Kaldi's or LibriSpeech's files."""
    if path.name in ("wav.scp", "text", "segments") and path.with_name("wav.scp").is_file():
        return read_kaldi(path.parent)
    text = read_text(path)
    if path.name.endswith(".trans.txt"):
        return read_folder(path.parent)
    try:
        clips = to_clips(read_rows(text), path.parent)
        require(clips, "it lists no clips")
        if path.stem.lower() == "metadata" and not any(clip.path for clip in clips):  # a corpus, not a script
            unnamed = any(is_audio(file.name) for file in path.parent.rglob("*"))
            require(not unnamed, "it names none of the recordings beside it; put their paths under 'audio'")
    except InputError as error:
        raise InputError(f"Cannot read {one_line(path)}: {one_line(error)}.") from error
    return clips


def read_folder(root: Path) -> list[Clip]:
    """A folder with a listing gives what that lists. Any other gives its audio, and its folders' clips."""
    listed: list[Clip] = []
    loose: list[Clip] = []
    for folder, inner, names in _walk(root):
        files = {name.lower(): name for name in names}
        if listings := [files[name] for name in LISTINGS if name in files]:
            if listings[1:]:
                log.warning(
                    "Reading %s; name another file there to read that.", one_line(folder / listings[0])
                )
            listed += [_within(clip, folder, root) for clip in read_listing(folder / listings[0])]
            inner.clear()
        else:
            loose += [_within(clip, folder, root) for clip in _recordings(folder, names)]
    known = {clip.path.resolve() for clip in listed if clip.path} if loose else set()
    unlisted = [clip for clip in loose if clip.path and clip.path.resolve() not in known]
    return listed + sorted(unlisted, key=lambda clip: clip.name.split("/"))


def _walk(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """As `os.walk`, through links too, but to no folder twice, and to none that is hidden or above `root`."""
    seen = {root.resolve(), *root.resolve().parents}
    for place, inner, names in os.walk(root, followlinks=True):
        folders = [Path(place, name) for name in sorted(inner) if not name.startswith(".")]
        inner.clear()
        for folder in sorted(folders, key=Path.is_symlink):  # a folder's own name before a link's
            if (real := folder.resolve()) not in seen:
                seen.add(real)
                inner.append(folder.name)
        yield Path(place), inner, names


def recording(path: Path, transcripts: Mapping[str, str] | None = None) -> Clip:
    """One audio file, with the text or the call's word times that lie beside it."""
    words = path.with_suffix(".json")
    if re.match(r'\s*\[\s*\{(?=[^}]*"speaker")(?=[^}]*"word")', _text_in(words)):
        return Clip(path.name, path, channel=0, turns=read_turns(words, 0))
    sidecars = (_text_in(path.with_name(path.stem + suffix)) for suffix in SIDECARS)
    known = _librispeech(path.parent) if transcripts is None else transcripts
    text = next(filter(None, sidecars), known.get(path.stem, ""))
    row = {"speaker": path.stem.partition("-")[0]} if path.stem in known else {}  # as LibriSpeech names files
    return Clip(path.name, path, " ".join(text.split()) or None, row=row)


def _recordings(folder: Path, files: list[str]) -> list[Clip]:
    audio = [name for name in files if is_audio(name) and not name.startswith(".")]
    transcripts = _librispeech(folder)
    return read_sample(folder, audio) or [recording(folder / name, transcripts) for name in audio]


def _librispeech(folder: Path) -> dict[str, str]:
    return {name: text for file in folder.glob("[!.]*.trans.txt") for name, text in keyed_lines(file).items()}


def _within(clip: Clip, folder: Path, root: Path) -> Clip:
    """Names start from the root, so that two folders can use the same ones."""
    if folder == root:
        return clip
    prefix = "".join(f"{part}/" for part in folder.relative_to(root).parts)
    return replace(
        clip, name=prefix + clip.name, conversation=clip.conversation and prefix + clip.conversation
    )


def _text_in(path: Path) -> str:
    return read_text(path, may_be_blank=True).strip() if path.is_file() else ""
