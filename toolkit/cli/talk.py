"""`speech-toolkit talk`."""

from __future__ import annotations

import contextlib
import json
import logging
import sys
from collections import deque
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolkit.analysis.names import STAGE_NAMES
from toolkit.cli.options import AsJson, RealTime, typed_flags, with_options
from toolkit.cli.outputs import check_outputs
from toolkit.errors import require
from toolkit.events import Audio, Event, Forgotten, Notice, Text, ToolCall, ToolResult, Transcript
from toolkit.generation.chat import Settings
from toolkit.io.output import one_line, write_each
from toolkit.models.options import EngineOptions

if TYPE_CHECKING:
    from toolkit.analysis.latency import TurnFigures
    from toolkit.session import StreamingSession

log = logging.getLogger(__name__)


@with_options()
def talk(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(help="Audio files, one for each turn.")],
    out: Annotated[
        Path | None, typer.Option(help="Write the replies, one after another, to this file.")
    ] = None,
    trace: Annotated[Path | None, typer.Option(help="Write every event to this JSON Lines file.")] = None,
    as_json: AsJson = False,
    realtime: RealTime = False,
    resume: Annotated[
        Path | None, typer.Option(help="Go on from a saved conversation, with its settings.")
    ] = None,
    save: Annotated[Path | None, typer.Option(help="Save the conversation to this file.")] = None,
    *,
    models: EngineOptions,
    settings: Settings,
) -> None:
    """Hold one conversation, with one turn for each file."""
    from toolkit.analysis.trace import TraceWriter
    from toolkit.generation.snapshot import Snapshot
    from toolkit.io.audio_files import check_audio_output, read_audio

    if out:
        check_audio_output(out)
    check_outputs(
        {"audio": out, "a trace": trace, "a saved conversation": save}, [*files, models.reference_voice]
    )
    earlier = (
        Snapshot.load(resume) if resume else None
    )  # no output but --save can take the place of this kind
    if earlier:
        typed = {name: value for name, value in settings.flat().items() if name in typed_flags(context)}
        settings = earlier.chat.settings.updated(typed)
        require(
            settings.messages == earlier.chat.settings.messages,
            "--messages opens a new conversation, so it cannot go with --resume",
        )
    require(not out or settings.mode != "text", "--out needs speech, and --mode is text")
    if models.end_of_turn:
        log.warning("--end-of-turn has no effect here, as a file's end is the end of its turn; bench uses it")
    turns = [read_audio(file) for file in files]

    from toolkit.analysis.recording import play_turn
    from toolkit.models.loading import load_engine
    from toolkit.session import StreamingSession

    audio: list[Audio] = []
    with contextlib.ExitStack() as stack:
        session = stack.enter_context(StreamingSession(load_engine(models), settings, eager=False))
        if earlier:
            session.restore(earlier)
            session.configure(settings, keep_history=True)
        if trace:
            stack.enter_context(TraceWriter(trace, session))
        stack.callback(_write, session, audio, out, save)  # also after a failure, so that no turn is lost
        steps: list[tuple[str | None, Callable[[], object]]] = (
            [(None, lambda: deque(session.greet(), maxlen=0))] if session.greets else []
        )
        steps += [
            (str(file), partial(play_turn, session, *sound, realtime))
            for file, sound in zip(files, turns, strict=True)
        ]
        for file, step in steps:
            figures = _take_turn(session, step, audio, show=not as_json)
            print(
                json.dumps({"file": file, **asdict(figures)}) if as_json else _summary(figures),
                flush=True,
            )


def _take_turn(
    session: StreamingSession, step: Callable[[], object], audio: list[Audio], show: bool
) -> TurnFigures:
    from toolkit.analysis.latency import turn_figures

    events: list[Event] = []

    def observe(event: Event) -> None:
        events.append(event)
        if isinstance(event, Audio):
            audio.append(event)
        elif isinstance(event, Forgotten):
            log.info("%d messages were forgotten: %s", event.messages, event.reason)
        elif isinstance(event, Notice):
            log.warning("%s", event.message)
        elif isinstance(event, ToolCall):
            log.info("Calling %s with %s", one_line(event.name), one_line(event.arguments))
        elif isinstance(event, ToolResult):
            log.info(
                "%s %s %s",
                one_line(event.name),
                "failed:" if event.failed else "gave",
                one_line(event.output),
            )
        elif show:
            _show(event)

    session.observers.append(observe)
    try:
        step()
    finally:
        session.observers.remove(observe)
        if show:
            print(flush=True)  # ends the reply's line, also before an error
    return turn_figures(events)[-1]


def _show(event: Event) -> None:
    clear = "\r\033[K" if sys.stderr.isatty() else ""
    if isinstance(event, Transcript) and event.final:
        print(clear, end="", file=sys.stderr, flush=True)
        print(f"You:   {event.text or '(no words)'}\nModel: ", end="", flush=True)
    elif isinstance(event, Transcript) and clear:
        print(f"{clear}… {event.text[-70:]}", end="", file=sys.stderr, flush=True)
    elif isinstance(event, Text):
        print("".join(c for c in event.text if c.isprintable() or c == "\n"), end="", flush=True)


def _summary(figures: TurnFigures) -> str:
    stages = ", ".join(
        f"{STAGE_NAMES[name].lower()} {ms:.0f}" for name, ms in figures.stages.items() if ms >= 0.5
    )
    latency = (
        "no audio" if figures.latency_ms is None else f"{figures.latency_ms:.0f} ms to first sound ({stages})"
    )
    cut = "" if figures.reason == "finished" else f"; ended by: {figures.reason}"
    cache = "" if figures.context_tokens is None else f"; {figures.context_tokens} tokens in the cache"
    return f"       {latency}{cache}{cut}"


def _write(session: StreamingSession, audio: list[Audio], out: Path | None, save: Path | None) -> None:
    import numpy as np

    from toolkit.io.audio_files import save_audio

    whole = not sys.exception()
    samples = np.concatenate([np.zeros(0, np.float32), *(chunk.samples for chunk in audio)])
    rate = audio[0].rate if audio else session.engine.rate
    write_each(
        (lambda: session.snapshot().save(save)) if save and (whole or session.history) else None,
        partial(save_audio, out, samples, rate) if out and (whole or audio) else None,
    )
