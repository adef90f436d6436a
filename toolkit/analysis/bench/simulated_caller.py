"""A user who is played by a second chat model, or who says again what such a model said."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from toolkit import languages
from toolkit.analysis.conditions import Conditions
from toolkit.analysis.manifest import Clip
from toolkit.analysis.results import Row
from toolkit.analysis.setups import Setup
from toolkit.errors import ModelError, ToolkitError, require
from toolkit.events import Text
from toolkit.generation.chat import Chat, Settings
from toolkit.generation.message import Message
from toolkit.generation.reasoning import ReasoningFilter
from toolkit.generation.sampling import Sampling
from toolkit.models.llm import loading as repliers
from toolkit.models.options import EngineOptions
from toolkit.models.remote import chat_endpoint

KEY = "TOOLKIT_USER_LLM_KEY"  # so that the agent's key goes to no other server
PROMPT = """\
You write the lines of a customer who phones a business. Use the notes, in the first person, and make \
nothing up. Write only the customer's next line, in one or two short sentences.
Once the goal is reached, or cannot be, say goodbye and write [hang up].
The first call is an example. Write the second in {language}."""
CUE = 'Notes: {notes}\nThe business says: "{heard}"\nThe customer says:'
OPENING = "Hello, how can I help you?"  # what the caller is shown if the agent does not speak first
# Without an example, a small model takes the part of the assistant. It may borrow, so this one names nobody.
EXAMPLE_NOTES = "Have your bicycle repaired. Your chain is broken. Your bicycle is red."
EXAMPLE = {
    OPENING: "Hello, I would like to have my bicycle repaired.",
    "What is wrong with it?": "My chain is broken.",
    "And its colour, please.": "My bicycle is red.",
    "Your repair is arranged.": "Thank you, goodbye. [hang up]",
}
TEMPERATURE = 0.5  # so that repeats differ
CONTEXT = 8192
_HANG_UP = re.compile(r"(?is)[\[(<*]hangs?[ _-]?up[\])>*].*|(?<=bye)(?=\W*$)")


def load_caller(given: Any, url: str | None) -> Any:
    with _blamed():
        return (
            chat_endpoint.ChatEndpoint(url, given, variable=KEY)
            if url
            else repliers.load(given, EngineOptions())
        )


class SimulatedCaller:
    """One conversation. It reads the agent's words, and so is never hard of hearing."""

    def __init__(self, clip: Clip, setup: Setup, repeat: int, model: Callable[[Conditions], Any]) -> None:
        self._clip, self._setup, self._model = clip, setup, model
        language = languages.language(setup.language(clip)).name
        self._settings = Settings(
            PROMPT.format(language=language),
            sampling=Sampling(TEMPERATURE, seed=setup.settings.sampling.seed + repeat),
            max_context=CONTEXT,
        )
        self._history: tuple[Message, ...] = ()
        for heard, words in EXAMPLE.items():
            self._remember(CUE.format(notes=EXAMPLE_NOTES, heard=heard), words)
        self._leaving = False
        self.said: list[str] = []
        self.ended = ""  # why, once it has

    def answer(self, heard: str) -> str:
        """Its next words, or none once it has hung up."""
        clip, turn, words = self._clip, len(self.said), ""
        heard = heard.strip() or ("(silence)" if turn else OPENING)
        cue = CUE.format(notes=f"{clip.goal} {clip.facts or ''}".strip(), heard=heard)
        if clip.script:
            words = "".join(clip.script[turn : turn + 1])
        elif clip.text and not turn:
            words = clip.text
        elif not self._leaving and turn < self._setup.conditions.user_turns:
            words, *rest = _HANG_UP.split(self._write(cue), maxsplit=1)
            words, self._leaving = " ".join(words.split()), bool(rest) or not re.search(r"\w", words)
        if not re.search(r"\w", words):
            require(turn, "the simulated caller hung up without a word")
            self.ended = "hung up" if self._leaving or clip.script else "limit"
            return ""
        self._remember(cue, words)
        self.said.append(words)
        return words

    def rows(self, planned: Row, count: int) -> list[Row]:
        """One for each turn. The last keeps the planned name, and holds all that is needed to replay it."""
        clip, name = self._clip, planned["clip"]
        labels: Row = {
            "expect": list(clip.expect) or None,
            "expect_calls": clip.expect_calls,
            "language": clip.language,
        }
        labels |= {"script": self.said, "ended": self.ended or None, "typed": self._setup.types(clip) or None}
        last = planned | {"turn": count} | {key: value for key, value in labels.items() if value is not None}
        return [*(planned | {"clip": f"{name}#{turn}", "turn": turn} for turn in range(1, count)), last]

    def _remember(self, cue: str, words: str) -> None:
        self._history += (Message("user", cue), Message("assistant", words))

    def _write(self, cue: str) -> str:
        model, reasoning = self._model(self._setup.conditions), ReasoningFilter()
        with _blamed(), closing(model.adapter()) as adapter:
            events = adapter.reply(Chat(self._settings, self._history), cue)
            return reasoning.push("".join(e.text for e in events if isinstance(e, Text))) + reasoning.flush()


@contextmanager
def _blamed() -> Iterator[None]:
    """An error names the caller's flags and key, and not the agent's."""
    try:
        yield
    except ToolkitError as error:
        cause = str(error).replace("--llm", "--user-llm").replace(chat_endpoint.KEY, KEY)
        raise ModelError(f"the simulated caller failed: {cause}") from error
