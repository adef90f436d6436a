"""The token timeline in a notebook's cell. Its picture is the static plot, drawn again for each zoom."""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import soundfile
import traitlets
from matplotlib.axes import Axes

from toolkit import events as ev
from toolkit.analysis.display import PLAYER_RATE, PLAYER_SECONDS
from toolkit.analysis.names import counted
from toolkit.analysis.plots.files import picture
from toolkit.analysis.plots.style import Source
from toolkit.analysis.plots.timeline import BAR, PLAYBACK, TimelineData, draw_timeline, place_of, user_audio
from toolkit.analysis.trace.records import Outline, outline
from toolkit.analysis.trace.replies import only, sounds
from toolkit.errors import require
from toolkit.events import Event, Samples
from toolkit.streams.audio import resample

MAX_BOXES = 10_000  # a view with more has none to point at


class TimelineWidget(anywidget.AnyWidget):
    """`plots.timeline` to zoom, play and point at. `span` is the range in view, which you may set."""

    _esm, _css = (Path(__file__).with_suffix(kind) for kind in (".js", ".css"))
    span = traitlets.Tuple().tag(sync=True)
    view = traitlets.Dict().tag(sync=True)

    def __init__(
        self, trace: Source, turn: int | None = None, span: tuple[float, float] | None = None
    ) -> None:
        self._data = TimelineData.of(trace, turn)
        require(self._data.events, "the trace has no events yet")
        self._boxes, self._sounds = list(_boxes(self._data)), list(_sounds(self._data))
        super().__init__()
        self.span = span or ()

    @traitlets.validate("span")
    def _draw(self, proposal: dict[str, Any]) -> tuple[float, float]:
        """Drawing is the check, so a span that is refused changes nothing."""
        axes: list[Axes] = []

        def draw(ax: Axes) -> Axes:
            axes.append(ax)
            return draw_timeline(self._data, proposal["value"], ax)

        image, (ax,) = picture(draw), axes
        start, stop = ax.get_xlim()
        boxes = [box for box in self._boxes if box[0] <= stop and box[1] >= start]
        self.view = {
            "image": image,
            "bounds": ax.get_position().bounds,
            "span": (start, stop),
            "home": self.view.get("home", (start, stop)),
            "lanes": ax.get_ylim(),
            "bar": BAR,
            "boxes": boxes if len(boxes) <= MAX_BOXES else None,
            "sound": _wav(self._sounds, start, min(stop - start, PLAYER_SECONDS)) if self._sounds else None,
        }
        return start, stop

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """With the picture, for readers who have no kernel."""
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        return data | {"image/png": self.view["image"].partition(",")[2]}, metadata

    def __repr__(self) -> str:
        return "<TimelineWidget: run this cell in a notebook to zoom and play>"


def _boxes(data: TimelineData) -> Iterator[tuple[float, float, float, str]]:
    """The start, stop and lane of each, and what pointing at it shows."""
    cache = 0
    for candidate in data.candidates:
        texts, chunks = _texts(candidate.events), iter(candidate.chunks)
        for event in candidate.events:
            if isinstance(event, ev.CacheChange | ev.Token):
                cache = event.length
            if not (place := place_of(event)):
                continue
            name = _name(event) + (f" “{texts[id(event)]}”" if texts[id(event)] else "")
            boxes = [(event.time - event.duration, event.time, place[0])]
            if isinstance(event, Outline) and (played := next(chunks, None)):
                boxes.append((played.start, played.end, PLAYBACK))
            for start, stop, lane in boxes:
                start, stop = start - data.origin, stop - data.origin
                when = f"{start:z.3f} to {stop:z.3f} s ({1000 * (stop - start):.0f} ms)"
                lines = name, when, f"Cache: {counted(cache, 'token')}" if cache else ""
                yield start, stop, lane, "\n".join(lines).rstrip().encode(errors="replace").decode()


def _name(event: Event) -> str:
    match event:
        case ev.Transcript():
            return f"{'Final' if event.final else 'Partial'} transcript “{event.text}”"
        case ev.CacheChange():
            return f"{event.action.capitalize()} {counted(event.tokens, 'token')}"
        case ev.Frames():
            return counted(len(event.frames), "voice frame")
        case ev.Step():
            return f"Step: {event.name}"
    return "Audio chunk" if isinstance(event, Outline) else type(event).__name__


def _texts(events: Sequence[Event]) -> dict[int, str]:
    """By `id`: the text that each token brought, and the words that sound in each chunk."""
    texts, spans = defaultdict[int, str](str), dict[int, tuple[int, int]]()
    reply, token, opening, frames, samples, hop, drained = "", 0, 0, 0, 0, 0.0, False
    for event in events:
        ended = isinstance(event, ev.End) and event.reason != "cancelled"
        if frames and (ended or (drained and isinstance(event, ev.Frames))):
            hop = samples / frames  # a trace does not hold it, but all frames so far have been decoded
        match event:
            case ev.Token():
                token = id(event)
            case ev.Text():
                texts[token] += event.text
                reply += event.text.lstrip(" ") if 0 < opening == len(reply) else event.text
            case ev.ToolCall():  # the voice counts characters afresh
                opening = len(reply)
            case ev.Frames():
                spans |= {opening + w.text_end: (frames + w.start, frames + w.end) for w in event.words}
                frames, drained = frames + len(event.frames), event.last
            case Outline(side="reply"):
                samples += event.length
    words = [(reply[a:b], *spans[b]) for a, b in pairwise([0, *sorted(spans)])]
    chunks = sounds("reply", events)
    for chunk, end in zip(chunks, accumulate(chunk.length for chunk in chunks), strict=True):
        heard = (word for word, start, stop in words if start * hop < end and stop * hop > end - chunk.length)
        texts[id(chunk)] = "".join(heard).strip()
    return texts


def _sounds(data: TimelineData) -> Iterator[tuple[float, Samples, int]]:
    """The start, samples and rate of all that the lanes of user audio and playback show."""
    for start, event in user_audio(data.events):
        if isinstance(event, ev.UserAudio):
            yield start - data.origin, event.samples, event.rate
    audio = {outline(event): event.samples for event in only(ev.Audio, data.events)}
    for candidate in data.candidates:
        for played, made in zip(candidate.chunks, sounds("reply", candidate.events), strict=False):
            if made in audio:
                length = round((played.end - played.start) * made.rate)
                yield played.start - data.origin, audio[made][:length], made.rate


def _wav(pieces: Sequence[tuple[float, Samples, int]], start: float, seconds: float) -> bytes:
    """Their mix, joined before it is resampled so that no seam clicks. An MP3 would sound 46 ms late."""
    mixed, file = np.zeros(round(seconds * PLAYER_RATE), np.float32), io.BytesIO()
    tracks = {rate: np.zeros(round(seconds * rate), np.float32) for rate in {rate for *_, rate in pieces}}
    for time, samples, rate in pieces:
        at = round((time - start) * rate)
        room = tracks[rate][max(0, at) : max(0, at + len(samples))]
        room += samples[max(0, -at) :][: len(room)]
    for rate, track in tracks.items():
        sound = resample(track, rate, PLAYER_RATE)[: len(mixed)]
        mixed[: len(sound)] += sound
    soundfile.write(file, mixed.clip(-1, 1), PLAYER_RATE, format="WAV")
    return file.getvalue()
