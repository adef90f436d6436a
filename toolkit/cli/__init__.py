"""The `speech-toolkit` command. Each module imports its models inside the command, so help is instant."""

from __future__ import annotations

import io
import logging
import os
import sys
from collections.abc import Sequence

import typer

from toolkit.cli.analyse import analyse
from toolkit.cli.bench import bench
from toolkit.cli.codec import codec
from toolkit.cli.fit import fit
from toolkit.cli.report import report
from toolkit.cli.rerun import rerun
from toolkit.cli.say import say
from toolkit.cli.serve import serve
from toolkit.cli.sweep import SweepCommand, sweep
from toolkit.cli.talk import talk
from toolkit.errors import ToolkitError, explain
from toolkit.redaction import redact

QUIET_LIBRARIES = {
    "GRADIO_ANALYTICS_ENABLED": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "TRANSFORMERS_VERBOSITY": "error",
}


def application() -> typer.Typer:
    app = typer.Typer(
        help="Speech models that listen and answer in real time.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    for command in (talk, say, codec, serve, bench, rerun, fit, report):
        app.command()(command)
    for on_ray in (sweep, analyse):
        app.command(cls=SweepCommand)(on_ray)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Bad input gets one line on standard error, and exit status 2, as any failure does."""
    _set_up_output()
    try:
        status = application()(arguments, prog_name="speech-toolkit", standalone_mode=False)
    except (ToolkitError, OSError) as error:
        status = _fail(str(error))
    except typer.Abort:
        status = 230
    except typer.TyperException as error:
        status = _fail(error.format_message())
    except Exception as error:  # Python's own traceback could quote a secret
        print(explain(error), file=sys.stderr)
        status = 2
    sys.exit(status)


def _set_up_output() -> None:
    for name, value in QUIET_LIBRARIES.items():
        os.environ.setdefault(name, value)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    logger = logging.getLogger("toolkit")
    logger.handlers, logger.propagate = [_Progress()], False
    logger.setLevel(logging.INFO)


class _Progress(logging.Handler):
    """Writes to whatever standard error is at the time, as a progress bar may have redirected it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(redact(self.format(record)), file=sys.stderr, flush=True)


def _fail(message: str) -> int:
    if message:
        print(f"error: {' '.join(redact(message).split())}", file=sys.stderr)
    return 2
