"""The Talk panel, for a Gradio page of your own."""

from __future__ import annotations

import json
import math
import os
import secrets
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gradio as gr
from starlette.routing import Mount

from toolkit.engine import Engine
from toolkit.errors import InputError, StateError, require
from toolkit.generation.chat import Settings
from toolkit.options import check_name
from toolkit.turn_taking import TurnTaking
from toolkit.web.notebook import close_on_rerun
from toolkit.web.options import ServerOptions
from toolkit.web.page import add_part
from toolkit.web.server import Server
from toolkit.web.server.app import create_app
from toolkit.web.server.connection import ConnectionManager
from toolkit.web.service import Service
from toolkit.web.service.choices import OFFERED
from toolkit.web.service.recordings import HANDOVER

PANEL = "(await (window.speechToolkit ??= Promise.withResolvers()).promise)"  # in the browser, once it is up

Components = gr.components.Component | Sequence[gr.components.Component] | None


class TalkPanel:
    """Make one inside `gr.Blocks`, and start the page with `launch`, `mount_gradio_app` or `serve`."""

    def __init__(
        self,
        engine: Engine,
        settings: Settings | None = None,
        turn_taking: TurnTaking | None = None,
        options: ServerOptions | None = None,
    ) -> None:
        options = (options or ServerOptions()).for_guest("Gradio, or `serve(options)`,")
        self._html = add_part("talk", styled=True, locate=self._locator())
        page: Any = self._html
        while page.parent:
            page = page.parent
        if not isinstance(page, gr.Blocks):
            raise StateError("make the TalkPanel inside `with gr.Blocks():`")
        self._page, self._key = page, gr.Textbox(visible=False)
        self._parts: dict[str, Callable[[str], Any]] = {}
        self._first: dict[str, str] = {}  # the values that they start with
        self._use(ConnectionManager(Service(engine, options, settings, turn_taking)))
        os.environ["GRADIO_SSR_MODE"] = "false"  # a Space turns it on, and its proxy carries no sockets
        close_on_rerun(partial(page.close, verbose=False))

    def control(self, name: str, component: gr.components.Component) -> None:
        """Have a component set a setting, such as `temperature`, or a part option, such as `voice.speed`.

        Its value holds for its own visitor's conversation alone, and outlasts a reload.
        """
        if "." in name:
            require(
                isinstance(component, gr.Slider | gr.Number | gr.Checkbox | gr.Radio | gr.Dropdown)
                and not getattr(component, "allow_custom_value", False),
                f"{name} needs a Slider, Number, Checkbox, Radio or Dropdown: text could name code to run",
            )
            self._parts[name] = partial(_read, name, component)
            self._first[name] = json.dumps(component.value)
        else:
            check_name(name, OFFERED)
        given = f"({json.dumps(name)}, value)"
        gr.on(self._page.load, None, component, component, js=f"async (value) => {PANEL}.addControl{given}")
        gr.on(component.change, None, component, js=f"async (value) => {PANEL}.control{given}")  # type: ignore[attr-defined]

    def on_turn(
        self, callback: Callable[..., Any], inputs: Components = None, outputs: Components = None
    ) -> None:
        """Call `callback(turn, *inputs)` with each `FinishedTurn`, as the listener of a Gradio event."""

        def listener(event: gr.EventData, *values: Any) -> Any:
            recording = self._service.recordings.get(event.key)
            if recording and event.left:
                recording.ended.wait(HANDOVER)
            turn = recording.finished(event.turn) if recording else None
            return callback(turn, *values) if turn else _unchanged(outputs)

        self._html.turn(listener, inputs, outputs, trigger_mode="multiple", show_progress="hidden")

    def on(
        self,
        trigger: Any,
        callback: Callable[..., Any],
        inputs: Components = None,
        outputs: Components = None,
    ) -> None:
        """On an event such as `button.click`, call `callback(turn, *inputs)` with the visitor's last turn.

        That is the one whose reply is playing, or else the last that was not undone. If there is none, the
        visitor is told so.
        """

        def listener(key: str, *values: Any) -> Any:
            recording = self._service.recordings.get(key)
            if turn := recording and recording.latest():
                return callback(turn, *values)
            gr.Warning("There is no reply yet, or the server has lost it.")
            return _unchanged(outputs)

        given = [self._key, *(inputs if isinstance(inputs, Sequence) else [inputs] if inputs else [])]
        script = f"async (...values) => [{PANEL}.key, ...values.slice(1, {len(given)})]"
        gr.on(trigger, listener, given, outputs, js=script)

    def serve(self, options: ServerOptions | None = None) -> Server:
        """Start the page on the toolkit's own server, which has its token and its sockets at the root."""
        own = self._service
        require(not options or own.options == ServerOptions(), "give all the options to serve, or none")
        own.engine_with(None, own.parts_in(self._first))  # a wrong name is refused now
        server = Server(own.engine, options or own.options, own.settings, own.turn_taking, self._page)
        self._use(server.connections)
        return server

    def _use(self, connections: ConnectionManager) -> None:
        self._service, self._routes = (
            connections.service,
            Mount(f"/{secrets.token_hex(16)}", create_app(connections)),
        )
        self._service.part_options = self._parts

    def _locator(self) -> Callable[..., Any]:
        async def locate(request: gr.Request, _: object) -> str:
            """Add the routes to the app that serves the page. Only those whom it lets in learn their path."""
            if self._routes not in request.app.routes:
                request.app.routes.insert(0, self._routes)
            return f".{self._routes.path}"

        return locate


def _unchanged(outputs: Components) -> Any:
    """Gradio warns of a `skip` from a listener that has no outputs."""
    return gr.skip() if outputs else None


def _read(name: str, component: gr.components.Component, text: str) -> Any:
    """A caller's JSON, if it is a value that the component can have."""
    try:
        value = json.loads(text)
        is_choice = isinstance(value, str) and isinstance(component, gr.Radio | gr.Dropdown)
        require(is_choice or (isinstance(value, int | float) and math.isfinite(value)), "it is no such value")
        return component.preprocess(value)
    except (ValueError, OverflowError, gr.Error) as error:
        raise InputError(
            f"{component.label or name} cannot be {'empty' if text == 'null' else text:.40}"
        ) from error
