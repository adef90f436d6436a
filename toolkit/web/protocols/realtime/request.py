"""What a `response.create` asks for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from toolkit.errors import require
from toolkit.events import Event
from toolkit.generation.message import check_text
from toolkit.generation.tools import Tool
from toolkit.session import StreamingSession
from toolkit.web.protocols.realtime.config import Config, refuse, token_limit, wants_audio
from toolkit.wire.realtime import Json, optional


@dataclass(frozen=True)
class ResponseRequest:
    config: Config  # the session's, with this response's changes
    instructions: str  # on top of the session's
    metadata: Json | None
    plain: bool  # the model is asked nothing but what the session asks

    @classmethod
    def read(cls, asked: Json, session: Config) -> ResponseRequest:
        refuse(asked, "response", ("input", "prompt"))
        require(asked.get("conversation") in (None, "auto"), "response.conversation must be auto")
        audio, metadata, old = wants_audio(asked), optional(asked, "metadata", dict), session.settings
        require(
            not audio or old.mode != "text", "this session is text only; change its output_modalities first"
        )
        require(all(isinstance(value, str) for value in (metadata or {}).values()), "metadata holds strings")
        check_text(instructions := optional(asked, "instructions", str) or "", "response.instructions")
        if f"{instructions}\n".startswith(f"{old.system}\n"):  # as LiveKit sends them
            instructions = instructions.removeprefix(old.system).strip()
        toolbox, limit = session.toolbox.updated(asked), token_limit(asked) or old.max_new_tokens
        plain = not instructions and toolbox == session.toolbox and limit == old.max_new_tokens
        settings = replace(old, mode="text" if audio is False else old.mode, max_new_tokens=limit)
        return cls(replace(session, settings=settings, toolbox=toolbox), instructions, metadata, plain)

    def start(self, session: StreamingSession, text: str | None) -> Iterator[Event]:
        tools, limit = tools_of(self.config, session), self.config.settings.max_new_tokens
        return session.respond(self.instructions, text=text, tools=tools, max_new_tokens=limit)


def tools_of(config: Config, session: StreamingSession) -> list[Tool]:
    """The client's tools, and those of the server's own that they do not replace."""
    box = config.toolbox
    ours = () if box.choice == "none" or box.only else session.engine.tools
    return list({tool.name: tool for tool in (*ours, *box.offered)}.values())
