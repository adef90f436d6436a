"""What people are shown, in the same words on the page, in plots and at the command line."""

from toolkit.analysis.figures import STAGES

STAGE_NAMES = {stage: figure.label for stage, figure in STAGES.items()}


def counted(count: int, noun: str) -> str:
    """`1 turn`, or `2 turns`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
