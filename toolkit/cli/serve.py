"""`speech-toolkit serve`."""

from __future__ import annotations

import logging
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from toolkit.cli.options import with_options
from toolkit.generation.chat import Settings
from toolkit.models.options import EngineOptions
from toolkit.turn_taking import TurnTaking
from toolkit.web.options import ServerOptions

DEFAULT = ServerOptions()
log = logging.getLogger(__name__)


@with_options()
def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = DEFAULT.host,
    port: Annotated[int, Option(help="The port; 0 takes a free one.")] = DEFAULT.port,
    token: Annotated[
        str | None, Option(envvar="TOOLKIT_TOKEN", help="An access token for the page and the sockets.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, Option(help="Another site whose pages may connect. Repeat it for more.")
    ] = None,
    max_conversations: Annotated[
        int, Option(help="Further callers are told that the server is busy.")
    ] = DEFAULT.max_conversations,
    max_seconds: Annotated[float, Option(help="The longest conversation.")] = DEFAULT.max_seconds,
    idle_seconds: Annotated[
        float, Option(help="End a conversation after this long without a word.")
    ] = DEFAULT.idle_seconds,
    log_dir: Annotated[Path | None, Option(help="A folder for each conversation's trace and tokens.")] = None,
    offer_voice: Annotated[
        list[str] | None, Option(help="A further voice that callers may choose. Repeat it for more.")
    ] = None,
    page: Annotated[bool, Option(help="Serve the page as well as the sockets.")] = True,
    *,
    models: EngineOptions,
    settings: Settings,
    turn_taking: TurnTaking,
) -> None:
    """Start the live demo and its sockets."""
    options = ServerOptions(
        host=host,
        port=port,
        token=token,
        origins=tuple(allow_origin or ()),
        max_conversations=max_conversations,
        max_seconds=max_seconds,
        idle_seconds=idle_seconds,
        log_dir=log_dir,
        voices=tuple(offer_voice or DEFAULT.voices),
    )

    from toolkit.models.loading import load_engine
    from toolkit.web.server import Server

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Server(None, options, settings, turn_taking, page) as server:
        log.info("Loading the models. The page is at %s", server.url)
        server.service.open(load_engine(models))
        print(f"Ready at {server.url}", flush=True)
        server.wait()
