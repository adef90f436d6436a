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
_SIDE = re.compile(r"(?i)(?<![a-z])(?:(user|caller|customer)|agent|assistant|bot)(?![a-z])")
log = logging.getLogger(__name__)


def read_source(path: Path, sidecars: bool = True) -> list[Clip]:
    """The clips of a folder, a listing or one recording. `sidecars` are labels beside unlisted audio."""
    if path.is_dir():
        clips = _read_folder(path, sidecars)
        require(clips, f"There are no audio files in {one_line(path)}.")
        return clips
    if not is_audio(path.name):
        return _read_listing(path)
    paired = path.is_file() and _SIDE.search(path.stem)
    clips = _recordings(path.parent, [file.name for file in path.parent.iterdir()] if paired else [])
    clip = next((clip for clip in clips if path in (clip.path, clip.agent)), Clip(path.name, path))
    return [_labelled(clip, path.parent, _librispeech(path.parent)) if sidecars else clip]


def _read_listing(path: Path) -> list[Clip]:
    """The clips that a file lists: a manifest, or one of Kaldi's or LibriSpeech's files."""
    if path.name in ("wav.scp", "text", "segments") and path.with_name("wav.scp").is_file():
        return read_kaldi(path.parent)
    text = read_text(path)
    if path.name.endswith(".trans.txt"):
        return _read_folder(path.parent)
    try:
        clips = to_clips(read_rows(text), path.parent)
        require(clips, "it lists no clips")
        if path.stem.lower() == "metadata" and not any(clip.path for clip in clips):  # a corpus, not a script
            unnamed = any(is_audio(file.name) for file in path.parent.rglob("*"))
            require(not unnamed, "it names none of the recordings beside it; put their paths under 'audio'")
    except InputError as error:
        raise InputError(f"Cannot read {one_line(path)}: {one_line(error)}.") from error
    return clips


def _read_folder(root: Path, sidecars: bool = True) -> list[Clip]:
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
            listed += [_within(clip, folder, root) for clip in _read_listing(folder / listings[0])]
            inner.clear()
        else:
            clips = _recordings(folder, names)
            if sidecars:
                sample, transcripts = read_sample(folder, [clip.name for clip in clips]), _librispeech(folder)
                clips = sample or [_labelled(clip, folder, transcripts) for clip in clips]
            loose += [_within(clip, folder, root) for clip in clips]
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


def _recordings(folder: Path, files: list[str]) -> list[Clip]:
    """A clip for each audio file, or for two whose names differ only in a word for the user or the agent."""
    audio = [name for name in files if is_audio(name) and not name.startswith(".")]
    sides: dict[str, dict[bool, list[str]]] = {}
    for name in audio:
        if found := list(_SIDE.finditer(stem := Path(name).stem)):
            key = stem[: found[-1].start()] + stem[found[-1].end() :]
            sides.setdefault(key, {True: [], False: []})[bool(found[-1][1])].append(name)
    agents = {own[True][0]: own[False][0] for own in sides.values() if len(own[True]) == len(own[False]) == 1}
    paired = set(agents.values())
    return [
        Clip(name, folder / name, agent=folder / agents[name] if name in agents else None)
        for name in audio
        if name not in paired
    ]


def _labelled(clip: Clip, folder: Path, transcripts: Mapping[str, str]) -> Clip:
    """With the text or the call's word times that lie beside it."""
    path = folder / clip.name
    words = path.with_suffix(".json")
    if re.match(r'\s*\[\s*\{(?=[^}]*"speaker")(?=[^}]*"word")', _text_in(words)):
        return replace(clip, channel=0, turns=read_turns(words, 0))
    sidecars = (_text_in(path.with_name(path.stem + suffix)) for suffix in SIDECARS)
    text = next(filter(None, sidecars), transcripts.get(path.stem, ""))
    row = {"speaker": path.stem.partition("-")[0]} if path.stem in transcripts else {}  # LibriSpeech's names
    return replace(clip, text=" ".join(text.split()) or None, row=row)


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
