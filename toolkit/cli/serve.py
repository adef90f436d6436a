"""`speech-toolkit serve`."""

from __future__ import annotations

import os
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from typer import Context, Option

from toolkit.cli.options import typed_flags, with_options
from toolkit.generation.chat import Settings
from toolkit.models.options import EngineOptions
from toolkit.turn_taking import TurnTaking
from toolkit.web.options import ServerOptions

STOP_SIGNALS = ("SIGTERM", "SIGBREAK")  # they act as Ctrl-C does; only Windows has the second


@with_options()
def serve(
    context: Context,
    page: Annotated[bool, Option(help="Serve the page as well as the sockets.")] = True,
    *,
    options: ServerOptions,
    models: EngineOptions,
    settings: Settings,
    turn_taking: TurnTaking,
) -> None:
    """Start the live demo and its sockets."""
    if options.token is None:
        options = replace(options, token=os.environ.get("TOOLKIT_TOKEN") or None)
    if "max_new_tokens" in typed_flags(context):
        options = replace(options, realtime_tokens=settings.max_new_tokens)

    from toolkit.models.loading import load_engine
    from toolkit.web.server import Server

    for stop in signal.Signals:
        if stop.name in STOP_SIGNALS:
            signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Server(None, options, settings, turn_taking, page) as server:
        print(
            f"Loading the models. The page is at {server.url}", file=sys.stderr
        )  # a log would hide its token
        server.service.open(load_engine(models))
        print(f"Ready at {server.url}", flush=True)
        server.wait()
