"""The knobs of turn-taking."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from toolkit.errors import require
from toolkit.options import Options, option
from toolkit.turn_taking.weights import PauseLengths

MAX_PATIENCE = 3.0  # seconds
USUAL_PAUSES = PauseLengths()


@dataclass(frozen=True)
class TurnTaking(Options):
    """Times are in seconds. A pause ends the turn sooner the more finished its words seem."""

    min_patience: float = option(
        0.25, "Seconds of silence that end a plainly finished turn.", least=0, most=MAX_PATIENCE, socket=True
    )
    max_patience: float = option(
        2.5, "Seconds of silence that end any turn.", least=0, most=MAX_PATIENCE, socket=True
    )
    cut_in_chance: float = option(
        0.05, "Answer once the chance that the user will go on is below this.", above=0, most=0.9, socket=True
    )
    by_meaning: bool = option(
        True, "Judge the end of a turn; else wait halfway between the two.", socket=True
    )
    speculate: bool = option(True, "Prepare the reply from the first moment of silence.", socket=True)
    speculate_from: float = option(
        0.8, "The verdict from which a chat endpoint, which may cost money, is asked early.", least=0, most=1
    )
    barge_in: bool = option(True, "Let speech stop a reply.", socket=True)
    push_to_talk: bool = option(False, "Only the talk button marks turns.", socket=True, flag=False)
    pre_roll: float = option(0.5, "Seconds of audio kept from before speech was detected.", least=0, most=2)
    lead: float = option(4.0, "Seconds that synthesis may run ahead of the player.", above=0, most=math.inf)
    max_turn: float = option(
        180.0, "A turn of this many seconds is closed without a pause.", above=0, most=1800
    )
    hurry: bool = option(True, "End a phrase early when the player would otherwise run dry.", socket=True)
    overlap: Literal["judge", "stop"] = option(
        "judge",
        "Judge a sound over a reply and talk on through a backchannel, or stop at any voice.",
        socket=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = self.min_patience, self.max_patience
        require(low <= high, f"min_patience cannot be above max_patience, as {low} is above {high}")

    def patience(self, finished: float | None, pauses: PauseLengths = USUAL_PAUSES) -> float:
        """The silence after which the chance that the user goes on has fallen to `cut_in_chance`.

        That chance is `1 - finished` at first, and falls as ever fewer `pauses` would have lasted so long.
        """
        if finished is None or not self.by_meaning:
            return (self.min_patience + self.max_patience) / 2
        odds = self.cut_in_chance / (1 - self.cut_in_chance)
        wait = pauses.outlasted_by(odds * finished / (1 - finished)) if finished < 1 else 0.0
        return min(max(wait, self.min_patience), self.max_patience)
