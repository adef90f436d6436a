"""A conversation as plain values: its settings and its messages."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal

from toolkit.errors import InputError, require
from toolkit.generation.message import Message, check_text, parse_messages
from toolkit.generation.sampling import Sampling
from toolkit.generation.tools import Tool
from toolkit.options import Options, option
from toolkit.streams.decoder import Chunking


@dataclass(frozen=True)
class Settings(Options):
    """The knobs of one conversation."""

    system: str = option(
        "You are a friendly voice assistant. Answer in one or two short sentences.",
        "The system prompt.",
        socket=True,
    )
    mode: Literal["text", "speech", "both"] = option("both", "What a reply is made of.", socket=True)
    history: bool = option(True, "Remember earlier turns.", socket=True)
    sampling: Sampling = field(default_factory=Sampling)
    max_new_tokens: int = option(96, "The longest reply, in tokens.", least=1, socket=100_000)
    max_context: int = option(2048, "Cache positions before old turns are evicted.", least=1)
    prefill: bool = option(True, "Transcribe and prefill while the user speaks.", socket=True)
    first_phrase_words: int = option(3, "The voice starts once it has this many words.", least=1, socket=100)
    chunking: Chunking = field(default_factory=Chunking)
    greeting: str = option("", "The assistant opens with these words.", socket=True)
    greeting_instructions: str = option("", "The assistant opens as these instructions say.", socket=True)
    messages: str = option("", "A JSON list of the role and content of messages to start from.", socket=True)
    tool_timeout: float = option(10.0, "Seconds to wait for a Python tool.", above=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_text(self.system, "the system prompt")
        for name in ("greeting", "greeting_instructions", "messages"):
            check_text(getattr(self, name), name)
        parse_messages(self.messages)
        require(
            not (self.greeting and self.greeting_instructions),
            "give greeting or greeting_instructions, not both",
        )

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Settings:
        """The inverse of `dataclasses.asdict`."""
        return cls().updated(values)

    def changes(self) -> dict[str, Any]:
        """The settings that differ from their defaults, as `updated` takes them."""
        defaults = Settings().flat()
        return {name: value for name, value in self.flat().items() if value != defaults[name]}

    def flat(self) -> dict[str, Any]:
        values = asdict(self)
        parts: dict[str, Any] = values.pop("sampling") | values.pop("chunking")
        return values | parts

    def updated(self, values: Mapping[str, Any]) -> Settings:
        """A copy with some fields changed. Those of `sampling` and `chunking` may be named directly."""
        changes: dict[str, Any] = {}
        parts: dict[str, dict[str, Any]] = {"sampling": {}, "chunking": {}}
        owners = {f.name: part for part in parts for f in fields(getattr(self, part))}
        for name, value in values.items():
            if name in parts and isinstance(value, Mapping):
                parts[name].update(value)
            elif name in owners:
                parts[owners[name]][name] = value
            else:
                require(name in {f.name for f in fields(self)} - set(parts), f"there is no setting {name!r}")
                changes[name] = value
        try:
            return replace(self, **changes, **{p: replace(getattr(self, p), **v) for p, v in parts.items()})
        except TypeError as error:
            raise InputError(f"a setting has the wrong name or type in {dict(values)}: {error}") from error


@dataclass(frozen=True)
class Chat:
    """All that a dialogue's cache should hold."""

    settings: Settings
    history: tuple[Message, ...] = ()  # in any order of roles
    listening: bool = False  # a user turn is open after the history
    tools: tuple[Tool, ...] = ()
    instructions: str = ""  # for the next reply alone
    unprompted: bool = False  # the next reply is wanted even if the user says nothing
    language: str = ""  # that the user last spoke, if it is known

    @property
    def pinned(self) -> int:
        """How many system messages the history opens with. They count as part of the system prompt."""
        return next((i for i, m in enumerate(self.history) if m.role != "system"), len(self.history))

    def exchanges(self) -> list[int]:
        """Where each exchange begins: a user's message or a greeting, with all that follows it."""
        starts, answered = list[int](), True
        for index, message in enumerate(self.history[self.pinned :], self.pinned):
            if not starts or message.role == "user" or (message.role == "assistant" and answered):
                starts.append(index)
            if message.role != "system":
                answered = message.role == "assistant" and not message.calls
        return starts

    def without(self, messages: int) -> Chat:
        """With the oldest `messages` after the pinned ones dropped."""
        return replace(self, history=self.history[: self.pinned] + self.history[self.pinned + messages :])

    def within(self, positions: int | None) -> Chat:
        """With a `max_context` of no more than a model's own limit, if it has one."""
        limit = min(self.settings.max_context, positions or self.settings.max_context)
        return replace(self, settings=replace(self.settings, max_context=limit))
