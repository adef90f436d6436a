"""Who spoke when, as files for Praat and Audacity, and back from them once they are corrected."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from praatio import textgrid
from praatio.utilities.errors import PraatioException

from toolkit.analysis.calls.call import RecordedCall
from toolkit.analysis.exchanges import Span
from toolkit.errors import InputError, require
from toolkit.io.output import PathLike, atomic_write, cause, make_folder, one_line
from toolkit.io.typed_text import number, read_text

SIDES = ("user", "agent")
SUFFIXES = {"textgrid": ".TextGrid", "audacity": ".txt"}


def _path(folder: PathLike, name: str, form: str) -> Path:
    """The call's name, with any folders in it, as one file's."""
    require(form in SUFFIXES, f"labels are written for {' or '.join(SUFFIXES)}, not {form!r:.40}")
    return Path(folder, re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", name).lstrip(".") + SUFFIXES[form])


def label_paths(folder: PathLike, names: Iterable[str], form: str) -> list[Path]:
    """Where these calls' labels can be written. Any may have been corrected, so none is ever replaced."""
    paths = [_path(folder, name, form) for name in names]
    require(len(set(paths)) == len(paths), "two calls' labels would have one name; rename one of the calls")
    for path in paths:
        require(
            not path.exists(), f"{one_line(path)} may hold corrections; delete it, or choose another folder"
        )
    make_folder(folder)
    return paths


def write_labels(call: RecordedCall, path: Path) -> None:
    """A label for each stretch of speech. The first of an utterance has its words."""
    tiers = {
        side: [
            (round(start, 3), round(end, 3), "" if index else " ".join(each.words.split()))
            for each in said
            for index, (start, end) in enumerate(each.spans)
        ]
        for side, said in zip(SIDES, (call.user, call.agent), strict=True)
    }
    with atomic_write(path) as temporary:
        if path.suffix == SUFFIXES["audacity"]:
            rows = sorted((a, b, f"{side} {words}".strip()) for side in SIDES for a, b, words in tiers[side])
            temporary.write_text("".join(f"{a}\t{b}\t{text}\n" for a, b, text in rows), "utf-8")
        else:
            grid = textgrid.Textgrid()
            for side, stretches in tiers.items():
                entries = [(start, end, words or "speech") for start, end, words in stretches]
                grid.addTier(textgrid.IntervalTier(side, entries, 0, round(call.seconds, 3)))
            grid.save(str(temporary), "long_textgrid", includeBlankSpaces=True)


def read_labels(folder: PathLike, name: str) -> list[list[Span]] | None:
    """The stretches of the user's speech and of the agent's, if the folder has this call's."""
    paths = [path for form in SUFFIXES if (path := _path(folder, name, form)).is_file()]
    require(not paths[1:], f"{one_line(name)} has two files of labels; keep the one that you corrected.")
    if not paths:
        return None
    try:
        labels = _audacity(paths[0]) if paths[0].suffix == SUFFIXES["audacity"] else _textgrid(paths[0])
        for start, end, side in labels:
            require(side in SIDES, f"the label at {start:g} s belongs to {side!r:.40}, not to user or agent")
            require(0 <= start < end, f"the label at {start:g} s has no length")
    except (ValueError, LookupError, PraatioException) as error:
        raise InputError(f"Cannot read {one_line(paths[0])}: {cause(error)}.") from error
    return [sorted((start, end) for start, end, own in labels if own == side) for side in SIDES]


def _textgrid(path: Path) -> list[tuple[float, float, str]]:
    """Other tiers are the user's own."""
    tiers = {tier.name.strip().lower(): tier for tier in textgrid.openTextgrid(str(path), False).tiers}
    require(tiers.keys() >= set(SIDES), "it needs the tiers user and agent")
    return [(start, end, side) for side in SIDES for start, end, _ in tiers[side].entries]


def _audacity(path: Path) -> list[tuple[float, float, str]]:
    """A line that begins with a backslash holds a label's frequencies."""
    rows = re.findall(r"(?m)^([^\\\s]+)[ \t]+(\S+)[ \t]*(\w*)", read_text(path))
    return [(number(start, "a start"), number(end, "an end"), side.lower()) for start, end, side in rows]
