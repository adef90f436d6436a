"""The knobs of turn-taking."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from toolkit.errors import require
from toolkit.options import option

MAX_PATIENCE = 3.0  # seconds


@dataclass(frozen=True)
class TurnTaking:
    """Times are in seconds. A pause ends the turn sooner the more finished its words seem."""

    min_patience: float = option(
        0.25, "Seconds of silence that end a plainly finished turn.", range=(0.0, MAX_PATIENCE), socket=True
    )
    max_patience: float = option(
        2.5, "Seconds of silence that end any turn.", range=(0.0, MAX_PATIENCE), socket=True
    )
    by_meaning: bool = option(
        True, "Judge the end of a turn; else wait halfway between the two.", socket=True
    )
    speculate: bool = option(True, "Prepare the reply from the first moment of silence.", socket=True)
    speculate_from: float = option(
        0.8, "The verdict from which a chat endpoint, which may cost money, is asked early.", range=(0.0, 1.0)
    )
    barge_in: bool = option(True, "Let speech stop a reply.", socket=True)
    push_to_talk: bool = option(False, "Only the talk button marks turns.", socket=True, flag=False)
    pre_roll: float = option(0.5, "Seconds of audio kept from before speech was detected.")
    lead: float = option(4.0, "Seconds that synthesis may run ahead of the player.")
    max_turn: float = option(180.0, "A turn of this many seconds is closed without a pause.")
    hurry: bool = option(True, "End a phrase early when the player would otherwise run dry.", socket=True)
    overlap: Literal["judge", "stop"] = option(
        "judge",
        "Judge a sound over a reply and talk on through a backchannel, or stop at any voice.",
        socket=True,
    )

    def __post_init__(self) -> None:
        require(
            0 <= self.min_patience <= self.max_patience <= MAX_PATIENCE,
            f"patience needs 0 <= min_patience <= max_patience <= {MAX_PATIENCE} s, "
            f"not {self.min_patience} and {self.max_patience}",
        )
        require(
            0 <= self.speculate_from <= 1, f"speculate_from must be from 0 to 1, not {self.speculate_from}"
        )
        require(0 <= self.pre_roll <= 2, f"pre_roll must be from 0 to 2 s, not {self.pre_roll}")
        require(self.overlap in ("judge", "stop"), f"overlap is judge or stop, not {self.overlap!r}")
        require(self.lead > 0, f"lead must be above 0, not {self.lead}")
        require(
            0 < self.max_turn <= 1800, f"max_turn must be above 0 and at most 1800 s, not {self.max_turn}"
        )

    def patience(self, finished: float | None) -> float:
        """The pause to wait for, given how `finished` the turn seems, or None for no opinion."""
        doubt = 1 - finished if self.by_meaning and finished is not None else 0.5
        return self.min_patience + doubt * (self.max_patience - self.min_patience)
