"""How right and how quick `analyse` is.

gaps MANIFEST...   calls put together from these recorded turns, over several lines
words FOLDER       calls with word times, against the turns that those give
overlaps MANIFEST  two-channel recordings with labelled overlaps, against the labels
trace [MANIFEST]   a conversation with `python app.py`, saved as two channels, against its trace
speed CALL         that call repeated to 10 minutes and to 2 hours: the command's time and memory"""

from __future__ import annotations

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import clips
import live
import numpy as np
import pandas as pd
import soundfile
from made_calls import LINES, RATE, make_call, trimmed, write
from websockets.asyncio.client import connect

from toolkit import Trace, analyse_calls, markdown, read_manifest, resample
from toolkit.analysis.replay import FRAME, Playback
from toolkit.events import Samples
from toolkit.streams.audio import to_pcm16

NEAR = 0.75  # seconds within which a turn or an overlap that was found is the labelled one


def nearest(table: pd.DataFrame, column: str, time: float) -> pd.Series | None:
    distances = (table[column] - time).abs()
    return table.loc[distances.idxmin()] if distances.min() <= NEAR else None


def gaps(flags: argparse.Namespace, folder: Path) -> None:
    listed = (clip for path in flags.paths for clip in read_manifest(path))
    speech = [samples for clip in listed if (samples := trimmed(clip)) is not None]
    made = [make_call(speech, seed) for seed in range(flags.seed, flags.seed + flags.calls)]
    rows: list[list[object]] = [
        ["Line", "Turns", "Within 100 ms (%)", "p50 error", "Lost", "Invented", "Stops"]
    ]
    for name, (degrade, suffix, encoding) in LINES.items():
        errors, stops, invented = [], [], 0
        for call in made:
            found = analyse_calls(write(folder / f"call{suffix}", degrade(call.channels), encoding))
            turns, overlaps = found.turns(), found.overlaps().query("by == 'user'")
            matched = [nearest(turns, "user_end", end) for end, _ in call.turns]
            invented += len(turns) - sum(turn is not None for turn in matched)
            for turn, (end, start) in zip(matched, call.turns, strict=True):
                errors.append(np.inf if turn is None else abs(turn.latency_ms - 1000 * (start - end)))
            for onset, stop in call.barge_ins:
                overlap = nearest(overlaps, "onset", onset)
                stops.append(overlap is not None and abs(overlap.stop_ms - 1000 * (stop - onset)) <= 100)
        right, lost = 100 * np.mean(np.array(errors) <= 100), np.isinf(errors).sum()
        rows.append(
            [name, len(errors), right, np.nanmedian(errors), lost, invented, f"{sum(stops)} of {len(stops)}"]
        )
    print(f"From {len(speech)} recorded turns.\n{markdown(rows)}")


def words(flags: argparse.Namespace, _: Path) -> None:
    """Word times have padding, so a turn is the labelled one if it ends inside that."""
    found, agreed, labelled = analyse_calls(flags.paths[0], asr=flags.asr).turns(), [], 0
    for clip in read_manifest(flags.paths[0]):
        for label in clip.turns:
            labelled += 1
            if (turn := nearest(found[found.call == clip.name], "user_end", label.end - 0.25)) is None:
                print(f"Only labelled: {clip.name} {label}")
            else:
                answer = (turn.agent_start or np.nan) - (label.answered_at or np.nan)
                agreed.append((turn.name, turn.user_end - label.end, answer))
    print("Only found:", found.drop([index for index, *_ in agreed]).to_string(), sep="\n")
    shifts = np.nanpercentile(np.array(agreed)[:, 1:], [10, 50, 90], axis=0).T.round(2).tolist()
    print(f"Labelled {labelled}, found {len(found)}, both {len(agreed)}.")
    print(f"Seconds after the label (p10, p50, p90): the user's end {shifts[0]}, the answer {shifts[1]}.")


def overlaps(flags: argparse.Namespace, _: Path) -> None:
    found, right, onsets = analyse_calls(flags.paths[0], asr=flags.asr), 0, []
    table = found.overlaps().query("by == 'user'")
    labels = [clip for clip in read_manifest(flags.paths[0]) if clip.name.partition("@")[0] in found.calls]
    for clip in labels:
        overlap = nearest(table[table.call == clip.name.partition("@")[0]], "onset", clip.onset or 0)
        if overlap is None or overlap.kind != clip.kind:
            print(f"{clip.name}, {clip.kind} {clip.text!r}: {overlap if overlap is None else dict(overlap)}")
        if overlap is not None:
            right += overlap.kind == clip.kind
            onsets.append(1000 * abs(overlap.onset - clip.onset))
    print(f"Labelled {len(labels)}, found {len(onsets)}, of the same kind {right}.")
    print(f"Onsets differ by {np.median(onsets):.0f} ms at the median, and {max(onsets):.0f} ms at most.")


async def _converse(port: int, turns: list[Samples]) -> Samples:
    """Each turn a second after the last reply. Returns what was sent and what a player gave out."""
    size, sent = int(FRAME * RATE), list[Samples]()
    address = f"ws://127.0.0.1:{port}/api/chat?format=pcm16&rate={RATE}&max_new_tokens=16"
    async with connect(address, proxy=None) as line:
        await line.recv()
        playback = Playback(0, start=time.perf_counter())
        for samples in turns:
            listening = asyncio.create_task(live.listen(line, playback))
            frames = list(np.pad(samples, (RATE, -len(samples) % size)).reshape(-1, size))
            while frames or not listening.done() or time.perf_counter() < playback.player.until:
                sent.append(frames.pop(0) if frames else np.zeros(size, np.float32))
                await asyncio.sleep(playback.start + len(sent) * FRAME - time.perf_counter())
                await line.send(bytes([live.AUDIO]) + to_pcm16(sent[-1]))
    reply, rate = playback.sound(len(sent) * FRAME + 1)
    return np.stack([np.concatenate(sent), resample(reply, rate, RATE)[: len(sent) * size]])


def trace(flags: argparse.Namespace, folder: Path) -> None:
    listed = read_manifest(flags.paths[0])[: flags.calls] if flags.paths else []
    turns = [resample(*clip.read(), RATE) for clip in listed] or clips.questions()
    with live.server(live.HERE, "--engine", "fast", "--log-dir", str(folder)) as (port, _):
        channels = asyncio.run(_converse(port, turns))
    traced = Trace.load(next(folder.glob("*.jsonl"))).turns().latency_ms.dropna()
    heard = analyse_calls(write(folder / "call.wav", channels)).turns().latency_ms.dropna()
    print("Traced:", traced.round().tolist(), "\nHeard: ", heard.round().tolist())
    if len(traced) == len(heard):
        print("Heard less traced:", np.sort(heard.to_numpy() - traced.to_numpy()).round().tolist())


def speed(flags: argparse.Namespace, folder: Path) -> None:
    samples, rate = soundfile.read(flags.paths[0], dtype="int16")
    rows: list[list[object]] = [["Minutes", "CPU (s)", "Clock (s)", "Times real time, by CPU", "Memory (MB)"]]
    for minutes in (10, 120):
        with soundfile.SoundFile(path := folder / "long.flac", "w", rate, 2) as file:
            while file.frames < 60 * minutes * rate:
                file.write(samples[: 60 * minutes * rate - file.frames])
        began, command = time.perf_counter(), [sys.executable, "-m", "toolkit", "analyse", str(path)]
        environment = os.environ | {"TOOLKIT_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        _, status, used = os.wait4(
            subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment).pid, 0
        )
        assert not status
        cpu = used.ru_utime + used.ru_stime
        rows.append([minutes, cpu, time.perf_counter() - began, 60 * minutes / cpu, used.ru_maxrss / 1024])
    print(markdown(rows))


def main() -> None:
    checks = {check.__name__: check for check in (gaps, words, overlaps, trace, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=checks)
    parser.add_argument("paths", type=Path, nargs="*")
    parser.add_argument("--asr")
    parser.add_argument("--calls", type=int, default=20, help="to put together, or turns to say")
    parser.add_argument("--seed", type=int, default=100)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        checks[flags.check](flags, Path(folder))


if __name__ == "__main__":
    main()
