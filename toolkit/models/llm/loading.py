"""Loads the part that answers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from toolkit.errors import require
from toolkit.generation.tools import Tool, as_tools
from toolkit.models.hub import loading
from toolkit.models.options import EngineOptions, NoOptions
from toolkit.models.parts import describe, find, is_own, resolve
from toolkit.parts.replying import ReplierModel


def load(given: Any, options: EngineOptions) -> Any:
    """A local chat model, which keeps a KV cache, a chat endpoint, or any other replier on its adapter."""
    if options.llm_url:
        from toolkit.models.remote.chat_endpoint import ChatEndpoint

        require(given is None or isinstance(given, str), "with llm_url, llm is a model's name on that server")
        fields = resolve("llm", dict, options, _local)  # the part options, as any factory would get them
        return ChatEndpoint(options.llm_url, given, fields)
    part = resolve("llm", given, options, _local)
    return part if hasattr(part, "adapter") else ReplierModel(part, describe("llm", given, part))


def load_tools(given: Iterable[Any]) -> tuple[Tool, ...]:
    """From functions, `Tool`s, or names of either as `module:function`."""
    return as_tools(_imported(tool) if isinstance(tool, str) else tool for tool in given)


def _local(name: str, options: EngineOptions) -> Any:
    from toolkit.models.llm.chat_model import ChatModel

    options.part("llm", NoOptions)
    return ChatModel(name, options)


def _imported(name: str) -> Any:
    require(is_own(name), f"a tool is named as module:function, not {name!r}")
    with loading(name):
        return find(name)
