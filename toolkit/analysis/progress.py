"""How long work tells its caller how far it has come."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[int, int], None]  # plays, calls or clips done, and of how many
