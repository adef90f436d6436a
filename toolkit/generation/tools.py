"""What a reply may call (function calling)."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from toolkit.errors import InputError, require


@dataclass(frozen=True)
class Tool:
    """Without a `function` the client runs it: the reply ends at the call."""

    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict, hash=False)  # a JSON schema
    function: Callable[..., Any] | None = None

    @classmethod
    def of(cls, function: Tool | Callable[..., Any]) -> Tool:
        """From a function's type hints and docstring, as transformers reads them."""
        if isinstance(function, Tool):
            return function
        require(callable(function), f"a tool is a function or a Tool, not {function!r:.60}")
        from transformers.utils.chat_template_utils import get_json_schema

        try:
            schema = get_json_schema(function)["function"]
        except Exception as error:
            remedy = "a tool needs type hints, and a docstring that describes each argument under 'Args:'"
            raise InputError(f"{error} ({remedy})") from error
        return cls(schema["name"], schema["description"], schema["parameters"], function)

    def call(self, arguments: Mapping[str, Any]) -> Any:
        """Call the function with its arguments converted to their type hints, or raise pydantic's error."""
        from pydantic import ConfigDict, TypeAdapter, with_config
        from typing_extensions import TypedDict  # pydantic takes no other before Python 3.12

        assert self.function is not None, "the client runs this tool"
        named = inspect.signature(self.function, eval_str=True).parameters.values()
        hints = {p.name: p.annotation for p in named if p.annotation is not p.empty}
        config = ConfigDict(extra="allow", arbitrary_types_allowed=True, coerce_numbers_to_str=True)
        kind = with_config(config)(TypedDict("Arguments", hints, total=False))  # type: ignore[operator]
        return self.function(**TypeAdapter(kind).validate_python(arguments))

    def schema(self) -> dict[str, Any]:
        """As chat templates and chat endpoints take it."""
        parameters = {"type": "object", "properties": {}, **self.parameters}
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}


Tools = Iterable[Tool | Callable[..., Any]]


def as_tools(given: Tools) -> tuple[Tool, ...]:
    tools = tuple(map(Tool.of, given))
    names = [tool.name for tool in tools]
    require(len(set(names)) == len(names), f"two tools have the same name, among {', '.join(names):.200}")
    return tools
