"""A small scenario for testing an agent: the telephone of a restaurant."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from toolkit.analysis.results_file import is_results, load_results
from toolkit.generation.chat import Settings

if TYPE_CHECKING:
    from toolkit.analysis.setups import Setup
    from toolkit.io.output import PathLike

SCRIPT, GOALS = (Path(__file__).with_name(name) for name in ("booking.csv", "booking-goals.csv"))
SYSTEM = (
    "You answer the telephone at a restaurant. To reserve a table you need the caller's name, the day and "
    "the number of guests. Ask for what is missing, and use your tools once you know it all. "
    "Answer briefly, and repeat the day when you confirm a table."
)


def reserve(name: str, day: str, guests: int) -> str:
    """Reserve a table.

    Args:
        name: The caller's name.
        day: A weekday such as Monday, or a date such as April 2.
        guests: The number of people.
    """
    return f"Reserved for {name} on {day}, for {guests}."


def cancel(number: str) -> str:
    """Cancel a reservation.

    Args:
        number: The digits of the booking number.
    """
    return f"Booking {number} is cancelled."


TOOLS = (f"{__name__}:reserve", f"{__name__}:cancel")


def stand_in(source: PathLike, setup: Setup) -> tuple[Path, Setup]:
    """The scenario's file for its bare name. It and its results bring the tools and the prompt, if unset."""
    path = Path(source)
    if not path.exists():
        path = next((own for own in (SCRIPT, GOALS) if str(path) == own.stem), path)
    stored = load_results(path).meta.get("options") if path.is_file() and is_results(path) else None
    if path in (SCRIPT, GOALS) or (isinstance(stored, dict) and stored.get("tools") == list(TOOLS)):
        system = SYSTEM if setup.settings.system == Settings.system else setup.settings.system
        return path, setup.updated({"tools": setup.models.tools or TOOLS, "system": system})
    return path, setup
