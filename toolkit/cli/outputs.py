"""A command's files: none may destroy anything but an earlier file of its own kind."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeAlias

import typer

from toolkit.analysis.gates import GateError
from toolkit.errors import require
from toolkit.events import Samples
from toolkit.io.output import PathLike, check_writable, is_stream, make_folder, one_line

Kind: TypeAlias = Literal[
    "audio", "a trace", "a saved conversation", "results", "a report", "a Chrome trace", "figures", "tables",
    "a call's turns",
]  # fmt: skip

HEAD = 2**24  # bytes that are read of a file
BEGINNINGS: dict[Kind, bytes] = {
    "audio": rb"RIFF(?s:....)WAVE|FORM(?s:....)AIF|fLaC|OggS|ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "a trace": rb'.*"format": ?"speech-toolkit-trace"',
    "a saved conversation": rb'(?s:.{8})\{.*"format":"streaming-speech-toolkit/conversation"',
    "results": rb'.*"format": ?"speech-toolkit-results"',
    "a report": rb'(?s:.{,1000})<meta name="generator" content="speech-toolkit report',
    "a Chrome trace": rb'\{"traceEvents"',
    "figures": rb'(\xef\xbb\xbf)?"?setup"?[,;\t]',
    "a call's turns": rb'\{"call": .*"heard": ',
    "tables": rb"(\s*+(### .*|Note: .*|\|.*|% .*|\\(begin|end)\{tabular\}.*|\\hline|.* \\\\))++\s*\Z",
}
log = logging.getLogger(__name__)


def check_outputs(
    outputs: Mapping[Kind, Path | None],
    inputs: Iterable[PathLike | None],
    plots: Path | None = None,
    traces: PathLike | None = None,
) -> None:
    """Raise `InputError` now if an output could not be written, or would cost a file. Folders are made."""
    for folder in filter(None, (plots, traces)):
        make_folder(folder)
    taken = [Path(path) for path in inputs if path]
    for kind, path in outputs.items():
        if path:
            check_writable(path)
            fresh = path.is_char_device() or not any(_same(path, other) for other in taken)
            require(fresh, f"{one_line(path)} is named twice; it would be overwritten")
            require(
                _is_replaceable(path, kind),
                f"{one_line(path)} holds something other than {kind}, which would be overwritten; "
                "choose another name, or delete it",
            )
            taken.append(path)
    for path in taken:
        among = plots and path.suffix.lower() in (".pdf", ".svg") and _same(path.parent, plots)
        require(not among, f"{one_line(path)} could be overwritten by a plot; choose another name")


@contextmanager
def gate_status() -> Iterator[None]:
    """Figures that fall short end a command with status 1, and a line for each."""
    try:
        yield
    except GateError as error:
        log.error("%s", error)
        raise typer.Exit(1) from error


def save_speech(path: Path, samples: Samples, rate: int) -> None:
    from toolkit.io.audio_files import save_audio

    save_audio(path, samples, rate)
    log.info("Wrote %.1f s to %s", len(samples) / rate, path)


def _same(one: Path, other: Path) -> bool:
    """Names that differ in case alone may turn out to be one file, as on Windows and macOS."""
    if one.exists() or other.exists():
        return one.exists() and other.exists() and one.samefile(other)
    return os.path.realpath(one).casefold() == os.path.realpath(other).casefold()


def _is_replaceable(path: Path, kind: Kind) -> bool:
    if not path.exists() or is_stream(path):
        return True
    with path.open("rb") as file:
        return not (head := file.read(HEAD)) or bool(re.match(BEGINNINGS[kind], head))
