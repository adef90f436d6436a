"""A session's events with the facts of its run: recorded, streamed to a file, and read back."""

from __future__ import annotations

import json
import logging
import os
import platform
import threading
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, Self

import psutil

from toolkit.analysis.figures import FIGURES, STAGES
from toolkit.analysis.names import counted
from toolkit.analysis.trace import records
from toolkit.analysis.trace.replies import join_sound
from toolkit.errors import InputError, require
from toolkit.events import Event, Samples
from toolkit.io.output import PathLike, atomic_write, cause, one_line
from toolkit.session import StreamingSession

if TYPE_CHECKING:
    import pandas as pd

MAX_LINE = 2**29  # bytes; an hour of 48 kHz audio in one event fits
FLUSH_EVERY = 0.1  # seconds; the most that a killed process loses
MAX_BACKLOG = 10_000  # events; past it, the session waits for the disk
log = logging.getLogger(__name__)


@dataclass(eq=False, repr=False)
class Trace:
    """`events` in the order they happened. `meta` holds the settings, models, seed and hardware."""

    events: list[Event] = field(default_factory=list)
    meta: dict[str, Any] = field(default_factory=dict)
    cut_at: int | None = None  # the line of its file that was cut short, and left out

    @classmethod
    def record(cls, session: StreamingSession, audio: bool = True) -> Trace:
        """A trace that grows with every further event of `session`. Without `audio` it keeps no sound."""
        trace = cls(meta=describe(session))
        session.observers.append(_observer(session, lambda e: trace.events.append(records.lighten(e, audio))))
        return trace

    @classmethod
    def load(cls, source: PathLike | BinaryIO) -> Trace:
        """Read a path or a binary file. A last record that was cut short is left out, with a warning."""
        name = one_line(source if isinstance(source, Path | str) else getattr(source, "name", "the trace"))
        try:
            with (
                Path(source).open("rb")
                if isinstance(source, str | os.PathLike)
                else nullcontext(source) as file
            ):
                header = file.readline(MAX_LINE)
                require(header, "it is empty")
                trace = cls(meta=records.decode_header(header))
                trace.cut_at = _read_events(file, trace.events)
        except (OSError, InputError) as error:
            raise InputError(f"Cannot read {name}: {cause(error)}.") from error
        if trace.cut_at:
            log.warning("%s ends in the middle of line %d, which is left out", name, trace.cut_at)
        return trace

    def save(self, path: PathLike, audio: bool = True) -> None:
        """Write the trace whole or not at all. Sound is stored as 16-bit samples."""
        with atomic_write(path) as temporary, temporary.open("wb") as file:
            file.write(records.encode_header(self.meta))
            file.writelines(records.encode(records.lighten(event, audio)) for event in self.events[:])

    def save_chrome(self, path: PathLike) -> None:
        """Write Chrome's trace format, which Perfetto opens."""
        from toolkit.analysis.trace.chrome import chrome_trace

        with atomic_write(path) as temporary:
            temporary.write_text(json.dumps(chrome_trace(self.events[:], self.meta), default=str))

    def to_pandas(self) -> pd.DataFrame:
        """A row for each event. Times are seconds from the first, and arrays are given by their lengths."""
        import pandas as pd

        table = pd.DataFrame([records.to_record(event) for event in self.events[:]])
        table = table.reindex(columns=list(dict.fromkeys(["time", "duration", "turn", "kind", *table])))
        table[table.columns.intersection(["time", "at"])] -= self.events[0].time if self.events else 0.0
        return table

    def turns(self) -> pd.DataFrame:
        """A row of figures for each turn, with NaN for one that it does not have."""
        import pandas as pd

        from toolkit.analysis.latency import TurnFigures, turn_figures

        texts = ["turn", "transcript", "reply", "unheard", "reason", "interrupted", "premature"]
        own = [name for name in FIGURES if name in TurnFigures.__annotations__ and name not in texts]
        numbers = own + [figure.name for figure in STAGES.values()]
        rows = [vars(turn) | turn.columns() for turn in turn_figures(self.events[:])]
        table = pd.DataFrame(rows, columns=texts + numbers)
        return table.astype(dict.fromkeys(numbers, float)).set_index("turn")

    def sound(self, side: Literal["user", "reply"], turn: int | None = None) -> tuple[Samples, int]:
        """One side's samples and their rate, in one turn or in all. Retracted replies are left out."""
        require(side in ("user", "reply"), f"side is user or reply, not {side!r}")
        return join_sound([event for event in self.events[:] if turn in (None, event.turn)], side)

    def _repr_html_(self) -> str:
        from toolkit.analysis.display import summary

        return summary(self.events[:], self.meta)

    def __repr__(self) -> str:
        return f"<Trace of {counted(len(self.events), 'event')}>"


class TraceWriter:
    """Streams a session's events to `path` until closed. A thread of its own encodes and writes them.

    A failed write, such as on a full disk, does not stop the conversation: it is logged at once, and
    `close` raises it. The file stays readable up to its last whole record.
    """

    def __init__(self, path: PathLike, session: StreamingSession, audio: bool = True) -> None:
        self._path, self._session, self._audio = path, session, audio
        self._pending: deque[Event] = deque()
        self._error: InputError | None = None
        self._writing, self._closed = threading.Lock(), threading.Event()
        try:
            self._file = Path(path).open("wb", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise self._failure(error) from error
        try:
            self._write(records.encode_header(describe(session)))
        except OSError as error:
            self._file.close()
            raise self._failure(error) from error
        self._observe = _observer(session, self._add)
        self._thread = threading.Thread(target=self._run, name="trace-writer", daemon=True)
        self._thread.start()
        session.observers.append(self._observe)

    def close(self) -> None:
        if self._closed.is_set():
            return
        self._session.observers.remove(self._observe)
        self._closed.set()
        self._thread.join()
        with self._file:
            self._flush()
        if self._error:
            raise self._error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _add(self, event: Event) -> None:
        self._pending.append(event)
        if len(self._pending) > MAX_BACKLOG:
            self._flush()

    def _run(self) -> None:
        while not self._closed.wait(FLUSH_EVERY):
            self._flush()

    def _flush(self) -> None:
        with self._writing:
            events = [self._pending.popleft() for _ in range(len(self._pending))]
            if self._error:
                return
            try:
                self._write(b"".join(records.encode(records.lighten(e, self._audio)) for e in events))
            except OSError as error:
                self._error = self._failure(error)
                log.warning("The trace stops here. %s", self._error)

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._file.write(rest) :]

    def _failure(self, error: OSError) -> InputError:
        return InputError(f"Cannot write {one_line(self._path)}: {cause(error)}.")


def describe(session: StreamingSession) -> dict[str, Any]:
    """What is needed to repeat a run. It names neither the machine nor its user."""
    try:
        version = metadata.version("streaming-speech-toolkit")
    except metadata.PackageNotFoundError:
        version = "unknown"
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "toolkit": version,
        "engine": records.without_secrets(session.engine.info),
        "settings": asdict(session.settings),
        "seed": session.settings.sampling.seed,
        "hardware": hardware(),
    }


def hardware() -> dict[str, Any]:
    processor, cpuinfo = platform.machine(), Path("/proc/cpuinfo")
    if cpuinfo.exists():
        names = (line for line in cpuinfo.read_text().splitlines() if line.startswith("model name"))
        processor = next(names, processor).rpartition(": ")[2]
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processor,
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30, 1),
        "python": platform.python_version(),
    }


def _observer(session: StreamingSession, keep: Callable[[Event], None]) -> Callable[[Event], None]:
    """Passes on each event, after a `Configured` if the settings have changed."""
    settings = session.settings

    def observe(event: Event) -> None:
        nonlocal settings
        if session.settings is not settings and session.settings != settings:
            keep(records.Configured(json.dumps(asdict(session.settings)), time=event.time, turn=event.turn))
        settings = session.settings
        keep(event)

    return observe


def _read_events(file: BinaryIO, events: list[Event]) -> int | None:
    """Add the file's events. Returns the number of a last line that was cut short."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), b""), start=2):
        require(len(line) < MAX_LINE, f"line {number} is longer than the limit of {MAX_LINE:,} bytes")
        try:
            if not line.isspace():
                events.append(records.decode(line))
        except InputError as error:
            if line.endswith(b"\n"):
                raise InputError(f"line {number}: {error}") from error
            return number
    return None
