"""The Talk panel, for a Gradio page of your own."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gradio as gr
from gradio.context import Context

from toolkit.engine import Engine
from toolkit.errors import InputError, StateError, require
from toolkit.generation.chat import Settings
from toolkit.options import check_name
from toolkit.turn_taking import TurnTaking
from toolkit.web.options import ServerOptions
from toolkit.web.page import add_part
from toolkit.web.server import Server
from toolkit.web.service.choices import OFFERED
from toolkit.web.service.recordings import HANDOVER, FinishedTurn

__all__ = ["FinishedTurn", "TalkPanel"]

Components = gr.components.Component | Sequence[gr.components.Component] | None


class TalkPanel:
    """Make one inside `gr.Blocks`, and start the page with `serve` in place of `launch`."""

    def __init__(
        self, engine: Engine, settings: Settings | None = None, turn_taking: TurnTaking | None = None
    ) -> None:
        if Context.root_block is None:
            raise StateError("make the TalkPanel inside `with gr.Blocks():`")
        self._engine, self._settings, self._turn_taking = engine, settings, turn_taking
        self._page, self._html = Context.root_block, add_part("talk")
        self._parts: dict[str, gr.components.Component] = {}
        self._server: Server | None = None

    def control(self, name: str, component: gr.components.Component) -> None:
        """Have a component set a setting, such as `temperature`, or a part option, such as `voice.speed`.

        Its value holds for its own visitor's conversation alone.
        """
        if "." in name:
            require(
                isinstance(component, gr.Slider | gr.Number | gr.Checkbox | gr.Radio | gr.Dropdown)
                and not getattr(component, "allow_custom_value", False),
                f"{name} needs a Slider, Number, Checkbox, Radio or Dropdown: text could name code to run",
            )
            self._parts[name] = component
        else:
            check_name(name, OFFERED)
        script = (
            f"import(location.origin + '/ui/talk.js').then((talk) => talk.control({json.dumps(name)}, v))"
        )
        gr.on([self._page.load, component.change], None, component, js=f"(v) => void {script}")  # type: ignore[attr-defined]

    def on_turn(
        self, callback: Callable[..., Any], inputs: Components = None, outputs: Components = None
    ) -> None:
        """Call `callback(turn, *inputs)` with each `FinishedTurn`, as the listener of a Gradio event."""

        def listener(event: gr.EventData, *values: Any) -> Any:
            recording = self._server and self._server.service.recordings.get(event.key)
            if recording and event.left:
                recording.ended.wait(HANDOVER)
            turn = recording.finished(event.turn) if recording else None
            return callback(turn, *values) if turn else gr.skip()

        self._html.turn(listener, inputs, outputs, trigger_mode="multiple", show_progress="hidden")

    def serve(self, options: ServerOptions | None = None) -> Server:
        """Start the page and its sockets, on a thread of their own."""
        server = Server(self._engine, options, self._settings, self._turn_taking, self._page)
        server.service.part_options = {
            n: partial(_read, n, component) for n, component in self._parts.items()
        }
        first = {name: json.dumps(component.value) for name, component in self._parts.items()}
        try:
            server.service.engine_with(None, server.service.parts_in(first))  # a wrong name is refused now
        except BaseException:
            server.close()
            raise
        self._server = server
        return server


def _read(name: str, component: gr.components.Component, text: str) -> Any:
    """A caller's JSON, if it is a value that the component can have."""
    try:
        value = json.loads(text)
        is_choice = isinstance(value, str) and isinstance(component, gr.Radio | gr.Dropdown)
        require(is_choice or (isinstance(value, int | float) and math.isfinite(value)), "it is no such value")
        return component.preprocess(value)
    except (ValueError, OverflowError, gr.Error) as error:
        raise InputError(f"{component.label or name} cannot be {text:.40}") from error
