"""The system's side of a sample of Full-Duplex-Bench, in the folder where that benchmark's scoring looks."""

from __future__ import annotations

import io
import itertools
import logging
from collections.abc import Iterable
from pathlib import Path

import soundfile

from toolkit.errors import InputError, require
from toolkit.events import Samples
from toolkit.io.output import atomic_write, cause, check_writable, one_line

MARK = "Written by speech-toolkit bench"  # the file's comment, by which a later run knows it
COMPARISONS = ("content_tag.json", "general_split.json")
SCORED = {  # what the benchmark's scripts derive from each file; they read some back instead of the sound
    "output.wav": ("output.json", "rating.json", "latency_intervals.json", *COMPARISONS),
    "clean_output.wav": ("clean_output.json", *COMPARISONS),
}
log = logging.getLogger(__name__)


def check_places(paths: Iterable[Path]) -> None:
    """Raise `InputError` if one cannot be written, or holds a file that another program wrote."""
    foreign = []
    for path in paths:
        check_writable(path)
        if path.exists() and not _is_ours(path):
            foreign.append(one_line(path))
    more = f" and {len(foreign) - 1:,} more" if foreign[1:] else ""
    require(
        not foreign,
        f"bench did not write {''.join(foreign[:1])}{more}, and does not overwrite another system's output; "
        "move it away, or use a copy of the folder without outputs",
    )


def save_output(path: Path, samples: Samples, rate: int) -> None:
    """Write the sound, and set aside what was scored of an earlier one."""
    check_places([path])
    encoded = io.BytesIO()
    with soundfile.SoundFile(encoded, "w", rate, 1, "PCM_16", format="WAV") as sound:
        sound.comment = MARK
        sound.write(samples.clip(-1, 1))
    with atomic_write(path) as temporary:
        temporary.write_bytes(encoded.getvalue())
        _set_aside(map(path.with_name, SCORED.get(path.name, ())))


def withdraw_output(path: Path) -> None:
    """After a failed play, so that an earlier run's sound is not scored with this run's."""
    if _is_ours(path):
        _set_aside([path, *map(path.with_name, SCORED.get(path.name, ()))])


def _is_ours(path: Path) -> bool:
    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            return bool(sound.comment == MARK)
    except (OSError, soundfile.SoundFileError):
        return False


def _set_aside(paths: Iterable[Path]) -> None:
    for path in filter(Path.exists, paths):
        names = (path.with_name(f"{path.name}.{number}.old") for number in itertools.count(1))
        free = next(name for name in names if not name.exists())
        try:
            path.rename(free)
        except OSError as error:
            raise InputError(f"Cannot rename the outdated {one_line(path)}: {cause(error)}.") from error
        log.info("%s is outdated, and is now %s", one_line(path), free.name)
