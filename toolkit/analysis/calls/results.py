"""The figures of recorded calls."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from toolkit.analysis.calls.call import RecordedCall
from toolkit.analysis.calls.labels import label_paths, write_labels
from toolkit.analysis.exchanges import STOP_LIMIT
from toolkit.analysis.names import counted
from toolkit.analysis.results import Results, Row
from toolkit.errors import require
from toolkit.io.output import PathLike, atomic_write

TURNS = {
    "call": str, "turn": int, "user_start": float, "user_end": float, "agent_start": float,
    "latency_ms": float, "premature": bool, "missed": "boolean", "transcript": object, "reply": object,
}  # fmt: skip
OVERLAPS = {
    "call": str, "onset": float, "by": str, "kind": str, "stop_ms": float, "overlap_ms": float,
    "transcript": object,
}  # fmt: skip
LEAD, TAIL = 0.3, 0.3  # seconds that an exported turn keeps around its speech


@dataclass(frozen=True, eq=False, repr=False)
class Calls(Results):
    """`Results` with a row for each turn, each overlap by the user and each call. A group is a setup."""

    calls: dict[str, RecordedCall] = field(default_factory=dict)

    def turns(self) -> pd.DataFrame:
        """A row for each of the user's turns. Times are seconds into the call, and `missed` is unanswered."""
        return self._table([row for call in self.calls.values() for row in call.turn_rows()], TURNS)

    def overlaps(self) -> pd.DataFrame:
        """A row for each time that one side began while the other had the floor."""
        return self._table([row for call in self.calls.values() for row in call.overlap_rows()], OVERLAPS)

    def save_csv(self, path: PathLike) -> None:
        """Write the turns for a spreadsheet."""
        first = ("setup", "values", *TURNS)
        Results([{name: row[name] for name in first} for row in self.rows if "turn" in row]).save_csv(path)

    def save_labels(self, folder: PathLike, form: str = "textgrid") -> list[Path]:
        """Write each call's stretches of speech, for "textgrid" (Praat) or "audacity"."""
        paths = label_paths(folder, self.calls, form)
        for call, path in zip(self.calls.values(), paths, strict=True):
            write_labels(call, path)
        return paths

    def save_manifest(self, path: PathLike) -> None:
        """Write the user's turns, with their pauses, as JSON Lines that `bench` plays."""
        require(Path(path).suffix.lower() == ".jsonl", "a manifest of turns is written as .jsonl")
        rows = (row for call in self.calls.values() for row in _clips(call, Path(path).resolve().parent))
        with atomic_write(path) as temporary:
            temporary.write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")

    def __getitem__(self, name: str) -> RecordedCall:
        require(name in self.calls, f"there is no call {name!r}; the first is {next(iter(self.calls))!r}")
        return self.calls[name]

    def __repr__(self) -> str:
        return f"<{counted(len(self.calls), 'call')}, and {len(self.errors)} that failed>"

    def _table(self, rows: list[Row], columns: Mapping[str, object]) -> pd.DataFrame:
        """With the column that groups the calls."""
        table = pd.DataFrame(rows, columns=list(columns)).astype(columns)
        groups = pd.DataFrame.from_dict({row["call"]: row["values"] for row in self.rows}, orient="index")
        return table.join(groups, on="call", suffixes=("", "_group")) if groups.size else table


def call_rows(call: RecordedCall) -> Iterator[Row]:
    """Overlaps are judged as `bench` judges them, under the same names."""
    yield from (row | {"clip": f"{call.name}#{row['turn']}"} for row in call.turn_rows())
    for row in call.overlap_rows():
        stop, known = row["stop_ms"], {name: row[name] for name in ("call", "onset", "kind", "transcript")}
        known["clip"] = f"{call.name}@{row['onset']}"
        if (row["by"], row["kind"]) == ("user", "interruption"):
            right = stop is not None and stop <= 1000 * STOP_LIMIT
            yield known | {"interruption_right": right, "stop_ms": stop, "overlap_ms": row["overlap_ms"]}
        elif row["by"] == "user" and row["kind"] != "early_turn":
            yield known | {f"{row['kind']}_right": stop is None}
    yield call.totals() | {"clip": call.name}


def _clips(call: RecordedCall, folder: Path) -> Iterator[Row]:
    for turn in filter(None, (exchange.user for exchange in call.exchanges)):
        offset = max(0.0, round(turn.start - LEAD, 3))
        yield {
            "call": call.name,
            "audio": Path(os.path.relpath(call.audio.path.resolve(), folder)).as_posix(),
            "channel": None if call.audio.agent else call.audio.channel,
            "offset": offset,
            "duration": round(min(turn.end + TAIL, call.seconds) - offset, 3),
            "speech_end": round(turn.end - offset, 3),
            "pauses": [[round(time - offset, 3) for time in pause] for pause in turn.pauses],
            "heard": turn.words,  # not `text`, as a recogniser's words are no reference
        }
