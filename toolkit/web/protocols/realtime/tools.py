"""The tools that a client runs itself."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace

from toolkit.errors import require
from toolkit.generation.message import check_text
from toolkit.generation.tools import Tool
from toolkit.wire.realtime import Json, field, optional


@dataclass(frozen=True)
class Toolbox:
    tools: tuple[Tool, ...] = ()
    choice: str = "auto"  # or none, or required
    only: str | None = None  # the one tool that is required
    skipped: int = 0  # tools that are no functions

    @property
    def offered(self) -> tuple[Tool, ...]:
        """Those that the model is told of."""
        return () if self.choice == "none" else tuple(t for t in self.tools if self.only in (None, t.name))

    @property
    def shortfall(self) -> str | None:
        """What of this cannot be done."""
        if self.skipped:
            return f"only function tools can be used; {self.skipped} of another type were left out"
        return "a call cannot be forced: the model chooses" if self.choice == "required" else None

    def updated(self, values: Json) -> Toolbox:
        """With the `tools` and `tool_choice` of a session or a response."""
        box = self
        if (given := optional(values, "tools", list)) is not None:
            require(all(isinstance(tool, dict) for tool in given), "a tool must be an object")
            check_text(json.dumps(given), "the list of tools")
            tools = tuple(_tool(tool) for tool in given if tool.get("type") in (None, "function"))
            require(len({tool.name for tool in tools}) == len(tools), "two tools have the same name")
            box = replace(box, tools=tools, skipped=len(given) - len(tools))
        if isinstance(choice := values.get("tool_choice"), dict):
            return replace(box, choice="required", only=field(values, "tool_choice.name", str))
        require(
            choice in (None, "auto", "none", "required"), "tool_choice is auto, none, required or a function"
        )
        return replace(box, choice=choice, only=None) if choice else box

    def describe(self) -> Json:
        tools = [
            {"type": "function", "name": t.name, "description": t.description, "parameters": t.parameters}
            for t in self.tools
        ]
        choice = {"type": "function", "name": self.only} if self.only else self.choice
        return {"tools": tools, "tool_choice": choice}


NO_TOOLS = Toolbox()


def _tool(given: Json) -> Tool:
    check_text(json.dumps(given, ensure_ascii=False), "a tool")
    parameters = optional(given, "parameters", dict) or {"type": "object", "properties": {}}
    return Tool(field(given, "name", str), optional(given, "description", str) or "", parameters)
