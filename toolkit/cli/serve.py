"""`speech-toolkit serve`."""

from __future__ import annotations

import logging
import os
import signal
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from typer import Option

from toolkit.cli.options import with_options
from toolkit.generation.chat import Settings
from toolkit.models.options import EngineOptions
from toolkit.turn_taking import TurnTaking
from toolkit.web.options import ServerOptions

STOP_SIGNALS = ("SIGTERM", "SIGBREAK")  # they act as Ctrl-C does; only Windows has the second
log = logging.getLogger(__name__)


@with_options()
def serve(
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

    from toolkit.models.loading import load_engine
    from toolkit.models.runtime import share_threads
    from toolkit.web.server import Server

    share_threads(options.lanes)
    for stop in signal.Signals:
        if stop.name in STOP_SIGNALS:
            signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Server(None, options, settings, turn_taking, page) as server:
        log.info("Loading the models. The page is at %s", server.url)
        server.service.open(load_engine(models))
        print(f"Ready at {server.url}", flush=True)
        server.wait()
