"""What the browser adds to the socket's latency, what a notebook adds to that, and whether replies stutter.

    python app.py &
    python benchmarks/browser.py [MANIFEST] [--port 7860] [--widget] [--limit N] [--out rows.jsonl]

Each clip is spoken twice: through a bare socket, and as headless Chromium's microphone on the real page.
With --widget it is also spoken to a `TalkWidget` in JupyterLab, whose kernel loads the default engine, as the
server should. Page and widget take turns at going first. The last line is a JSON summary.

socket_ms   end of speech to the first audible sample at a player with no buffer, on the bare socket
browser_ms  the same between the two ends of the page's audio graph, plus devices_ms
devices_ms  the delay that Chromium reports for its microphone and speaker
added_ms    browser_ms less socket_ms: two separate turns, so it includes the server's own variation
page_ms     browser_ms less that same turn's latency at the page's socket
stutter_ms  time that the speaker stood empty inside the reply
widget_ms   as browser_ms, for the widget; `widget_adds_ms` is its median less the page's, on the same clips

Chromium is found on PATH, or through TOOLKIT_CHROMIUM. It connects to 127.0.0.1 only.
"""

from __future__ import annotations

import asyncio
import base64
import json
import tempfile
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import clips
import live
import numpy as np
from chromium import Tab, open_tab
from lab import READY, open_lab, run_cell
from numpy.typing import NDArray

from toolkit import save_audio
from toolkit.analysis.exchanges import latency
from toolkit.analysis.replay import TIMEOUT
from toolkit.events import Samples
from toolkit.streams.audio import from_pcm16, resample
from toolkit.streams.player import Player, first_audible

TAP = Path(__file__).with_name("browser_tap.js")
RATE = 24_000
LEAD = 1.0  # seconds of silence before a clip
SETTLE = 3.0  # seconds for a new browser to finish starting
PANEL = "(document.querySelector('.talk-widget')?.shadowRoot ?? document)"
START = f"{PANEL}.querySelector('[data-id=start]:enabled')"
REPLY_OVER = f"{PANEL}.querySelector('[data-state=waiting]')"
SOUNDED = "tap.blocks.some((block) => block.subarray(-128).some(Boolean))"
CELL = """from toolkit import TalkWidget, load_engine
engine = globals().get("engine") or load_engine()
TalkWidget(engine)"""
LOADING = 900.0  # seconds, as the first run may download the models
NOTED_STUTTER = 20  # ms
FIGURES = ("socket_ms", "browser_ms", "devices_ms", "added_ms", "page_ms", "widget_ms")


@dataclass(frozen=True)
class Messages:
    """The audio in one direction of the page's socket."""

    samples: Samples
    times: NDArray[np.float64]
    ends: NDArray[np.int64]  # of each message, in samples

    @classmethod
    def of(cls, raw: dict[str, Any]) -> Messages:
        return cls(from_pcm16(base64.b64decode(raw["pcm"])), np.array(raw["times"]), np.cumsum(raw["sizes"]))

    def holding(self, sample: int) -> int:
        return int(np.searchsorted(self.ends, sample, side="right"))

    def onset(self, rate: int) -> float | None:
        """When it would first be audible at a player with no buffer."""
        player = Player()
        for arrival, samples in zip(self.times, np.split(self.samples, self.ends[:-1]), strict=True):
            player.send(len(samples), rate, arrival, first_audible(samples))
        return player.onset()


@dataclass(frozen=True)
class Tapped:
    """What the tap has recorded. `microphone` and `speaker` share one clock."""

    rate: int
    devices: float  # seconds
    microphone: Samples
    speaker: Samples
    sent: Messages
    received: Messages

    @classmethod
    def read(cls, page: Tab) -> Tapped:
        raw = page.evaluate("tap.read()")
        blocks = np.frombuffer(base64.b64decode(raw["graph"]), np.float32).reshape(-1, 2, 128)
        microphone, speaker = blocks[:, 0].ravel(), blocks[:, 1].ravel()
        sent, received = Messages.of(raw["sent"]), Messages.of(raw["received"])
        return cls(raw["rate"], raw["devices"], microphone, speaker, sent, received)

    def stutter(self) -> float:
        """Seconds by which the audible part of the reply took longer than its own length."""
        return (len(audible(self.speaker)) - len(audible(self.received.samples))) / self.rate


def audible(samples: Samples) -> Samples:
    """From the first audible sample to the last."""
    first, trailing = first_audible(samples), first_audible(samples[::-1])
    return samples[:0] if trailing is None else samples[first : len(samples) - trailing]


def end_of(speech: Samples, recording: Samples, rate: int) -> int:
    """Where `speech` ends in `recording`, by its last two seconds."""
    tail = resample(speech[-2 * RATE :], RATE, rate)
    size = 1 << (len(recording) + len(tail)).bit_length()
    match = np.fft.irfft(np.fft.rfft(recording, size) * np.fft.rfft(tail, size).conj())
    return int(np.abs(match[: len(recording)]).argmax()) + len(tail)


def through_browser(url: str, clip: Samples, notebook: bool) -> Tapped | None:
    with tempfile.TemporaryDirectory() as folder:
        save_audio(microphone := Path(folder) / "microphone.wav", np.pad(clip, (0, RATE)), RATE)
        with open_tab(microphone) as tab:
            tab.visit(url, TAP)
            if notebook:
                tab.wait_for(READY)
                tab.evaluate(run_cell(0))
            if not tab.wait_for(START, LOADING):
                raise SystemExit("the Talk panel did not come up")
            time.sleep(SETTLE)
            tab.evaluate(f"{START}.click()")
            time.sleep(len(clip) / RATE)
            if not (tab.wait_for(SOUNDED, TIMEOUT) and (notebook or tab.wait_for(REPLY_OVER))):
                return None
            time.sleep(0.5)
            return Tapped.read(tab)


def heard_latency(tapped: Tapped, speech: Samples) -> float | None:
    """In seconds, from the microphone to the speaker; None if the reply came too early."""
    rate, first = tapped.rate, first_audible(tapped.speaker)
    in_graph = latency(end_of(speech, tapped.microphone, rate) / rate, first and first / rate)
    return None if in_graph is None else in_graph + tapped.devices


def page_figures(tapped: Tapped, speech: Samples) -> dict[str, float]:
    """In seconds; empty if the reply came too early."""
    rate, sent, heard = tapped.rate, tapped.sent, heard_latency(tapped, speech)
    at_socket = latency(
        sent.times[sent.holding(end_of(speech, sent.samples, rate))], tapped.received.onset(rate)
    )
    if heard is None or at_socket is None:
        return {}
    return {
        "browser_ms": heard,
        "devices_ms": tapped.devices,
        "page_ms": heard - at_socket,
        "stutter_ms": tapped.stutter(),
    }


def measure(port: int, speech: clips.Speech, urls: dict[str, str]) -> dict[str, int]:
    """`urls` has the page's, and perhaps the notebook's, in the order in which to visit them."""
    clip = np.pad(resample(speech.samples, clips.RATE, RATE), (int(LEAD * RATE), 0))
    spoken, bare = clip[: int((LEAD + speech.end) * RATE)], asyncio.run(live.call(port, speech)).latency
    tapped = {name: through_browser(url, clip, name == "notebook") for name, url in urls.items()}
    figures = page_figures(page, spoken) if (page := tapped["page"]) else {}
    if (widget := tapped.get("notebook")) and (heard := heard_latency(widget, spoken)) is not None:
        figures["widget_ms"] = heard
    if bare is not None:
        figures["socket_ms"] = bare
        if "browser_ms" in figures:
            figures["added_ms"] = figures["browser_ms"] - bare
    return {name: round(1000 * seconds) for name, seconds in figures.items()}


def summarise(rows: list[dict[str, Any]], sides: Sequence[str]) -> dict[str, Any]:
    summary: dict[str, Any] = {"clips": len(rows)}
    for name in FIGURES:
        if values := [row[name] for row in rows if name in row]:
            summary[name] = {f"p{q}": round(float(np.percentile(values, q))) for q in (50, 90)}
    if pairs := [(r["widget_ms"], r["browser_ms"]) for r in rows if {"widget_ms", "browser_ms"} <= r.keys()]:
        widget, page = np.median(pairs, axis=0)
        summary["widget_adds_ms"] = round(widget - page)
    summary["early_or_missing"] = {side: sum(f"{side}_ms" not in r for r in rows) for side in sides}
    return summary | {"stuttered": sum(row.get("stutter_ms", 0) > NOTED_STUTTER for row in rows)}


def main() -> None:
    parser = clips.parser(__doc__)
    parser.add_argument("--port", type=int, default=7860)
    parser.add_argument("--out", type=Path)
    parser.add_argument("--widget", action="store_true", help="also speak to a TalkWidget in JupyterLab")
    args, rows = parser.parse_args(), list[dict[str, Any]]()
    with (
        tempfile.TemporaryDirectory() as folder,
        open_lab(Path(folder)) if args.widget else nullcontext() as lab,
    ):
        urls = {"page": f"http://127.0.0.1:{args.port}"}
        for speech in clips.load(args):
            if lab:  # written anew, without the last output
                urls = dict(reversed((urls | {"notebook": lab.notebook("talk", CELL)}).items()))
            rows.append({"text": speech.text, **measure(args.port, speech, urls)})
            print(json.dumps(rows[-1]), flush=True)
    if args.out:
        args.out.write_text("".join(json.dumps(row) + "\n" for row in rows))
    print(json.dumps(summarise(rows, ["socket", "browser", *["widget"] * args.widget])))


if __name__ == "__main__":
    main()
