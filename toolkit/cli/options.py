"""The flags that commands share. Most are made from declared options."""

from __future__ import annotations

import functools
import inspect
import shlex
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import typer

from toolkit.generation.chat import Settings
from toolkit.io.typed_text import field_name
from toolkit.models.options import EngineOptions
from toolkit.options import Option, declared
from toolkit.redaction import HIDDEN, is_secret, public, public_address
from toolkit.turn_taking import TurnTaking

PANELS: dict[type, str] = {EngineOptions: "Models", Settings: "Replies", TurnTaking: "Turn-taking"}

AsJson = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Plots = Annotated[Path | None, typer.Option(help="Write each plot to this folder, as PDF and SVG.")]
Table = Annotated[Path | None, typer.Option(help="Write the tables as Markdown (.md) or LaTeX (.tex).")]
RealTime = Annotated[
    bool,
    typer.Option("--real-time", help="Play the audio at a microphone's pace, by the clock."),
]


def with_options(only: Collection[str] | None = None) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Turn a command's keyword-only option parameters into their flags, or into `only` some."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(command, eval_str=True).parameters
        kinds = {name: p.annotation for name, p in own.items() if p.kind is p.KEYWORD_ONLY}
        flags = {name: _flags(kind, only) for name, kind in kinds.items()}

        @functools.wraps(command)
        def run(**values: Any) -> None:
            for name, kind in kinds.items():
                given = {o.name: _value(o, values.pop(flag)) for flag, o in flags[name].items()}
                values[name] = Settings.from_dict(given) if kind is Settings else kind(**given)
            command(**values)

        parameters = [p for name, p in own.items() if name not in kinds]
        for name, kind in kinds.items():
            parameters += [
                _parameter(flag, o, PANELS.get(kind, getattr(kind, "PANEL", None)))
                for flag, o in flags[name].items()
            ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in parameters}
        return run

    return decorate


def typed_flags(context: typer.Context) -> set[str]:
    """The parameters that the user gave, even at their default values."""
    sources = {name: context.get_parameter_source(name) for name in context.params}
    return {name for name, source in sources.items() if source and source.name != "DEFAULT"}


def typed_command(context: typer.Context) -> str:
    """The command as it was given, without its secrets."""
    words, typed = ["speech-toolkit", str(context.info_name)], typed_flags(context)
    for parameter in context.command.params:
        given, flag = context.params.get(str(parameter.name)), parameter.opts[0]
        for value in (
            (given if isinstance(given, list | tuple) else [given]) if parameter.name in typed else ()
        ):
            if isinstance(value, bool):
                words.append(flag if value else parameter.secondary_opts[0])
            else:
                words += [*[flag] * flag.startswith("-"), _public(str(parameter.name), str(value))]
    return shlex.join(words)


def _public(flag: str, text: str) -> str:
    addresses, name = ("url", "llm_url", "user_llm_url"), text.partition("=")[0]
    if flag in ("vary", "part_option") and (is_secret(name) or field_name(name) in addresses):
        return f"{public(name)}={HIDDEN}"
    return public_address(text) if flag in addresses else str(public(text))


def _flags(kind: type, only: Collection[str] | None) -> dict[str, Option]:
    offered = (o for o in declared(kind).values() if o.flag and (only is None or o.name in only))
    return {o.flag if isinstance(o.flag, str) else o.name: o for o in offered}


def _parameter(flag: str, option: Option, panel: str | None) -> inspect.Parameter:
    kind: Any = list[str] if option.many else option.kind
    default = None if option.many else option.default
    shown = typer.Option(help=option.help, metavar="|".join(option.choices) or None, rich_help_panel=panel)
    annotation = Annotated[kind | None if default is None else kind, shown]  # type: ignore[valid-type]
    return inspect.Parameter(flag, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _value(option: Option, given: Any) -> Any:
    return tuple(given or option.default) if option.many else given
