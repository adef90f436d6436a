"""What context, crossfade and codebooks do to a codec's sound, on recordings with transcripts."""

from __future__ import annotations

import argparse
import itertools
import time

import numpy as np

from toolkit import Chunking, load_codec
from toolkit.analysis.fidelity import ChunkMeter
from toolkit.analysis.manifest import read_manifest
from toolkit.analysis.naturalness import naturalness
from toolkit.analysis.quality import intelligibility
from toolkit.events import FrameArray, Samples
from toolkit.models.codecs.loading import MIMI
from toolkit.models.codecs.neural import NeuralCodec
from toolkit.streams.audio import resample

CHUNK = 4  # frames
WINDOWS = [(None, 0), (0, 0), (4, 0), (16, 0), (32, 0), (0, 1), (4, 1), (16, 1)]  # context and crossfade


def windows(codec: NeuralCodec, frames: FrameArray) -> None:
    """The delay leaves compute out. The CPU time is relative to the first row's."""
    print("\n| Context | Crossfade | SNR, dB | Click score, median | worst | Delay, ms | CPU time |")
    print("|---" * 7 + "|")
    costs = []
    for context, overlap in WINDOWS:
        meter, started = ChunkMeter(codec, Chunking(CHUNK, CHUNK, overlap, context)), time.process_time()
        for _ in itertools.chain(meter.push(frames), meter.flush()):
            pass
        costs.append(time.process_time() - started)
        streamed = meter.result()
        clicks, delay = streamed.clicks(), 1000 * streamed.delays(compute=False).max()
        print(
            f"| {'own' if context is None else context} | {overlap} | {streamed.figures()['snr_db']:.0f} "
            f"| {np.median(clicks):.1f} | {clicks.max():.1f} | {delay:.0f} | {costs[-1] / costs[0]:.1f} |",
            flush=True,
        )


def judged(texts: list[str], speech: list[Samples], rate: int, judge: str) -> str:
    errors = intelligibility(texts, speech, rate, judge)
    mos = np.mean([naturalness(clip, rate) for clip in speech])
    return f"{errors.rate:.1%} ({sum(errors.errors)} of {sum(errors.lengths)}) | {mos:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest")
    parser.add_argument("--clips", type=int, default=16, help="the first so many with a transcript")
    parser.add_argument("--frames", type=int, default=200, help="of the joined clips, to decode in windows")
    parser.add_argument("--codec", default=MIMI)
    parser.add_argument("--judge", default="openai/whisper-base")
    given = parser.parse_args()
    codec = load_codec(given.codec, device="cpu")
    clips = [clip for clip in read_manifest(given.manifest) if clip.text][: given.clips]
    texts, speech = [str(clip.text) for clip in clips], [resample(*clip.read(), codec.rate) for clip in clips]
    print(f"{len(clips)} clips, {sum(map(len, speech)) / codec.rate:.0f} s")
    windows(codec, codec.encode(np.concatenate(speech)[: given.frames * codec.hop]))

    codes = [codec.using(codec.max_codebooks).encode(clip) for clip in speech]
    print("\n| Codebooks | bit/s | WER | MOS |\n|---|---|---|---|")
    print(f"| the recordings | | {judged(texts, speech, codec.rate, given.judge)} |")
    for count in (2**power for power in range(codec.max_codebooks.bit_length())):
        fewer = codec.using(count)
        decoded = [fewer.decode(frames[:, :count]) for frames in codes]
        print(
            f"| {count} | {fewer.bitrate:.0f} | {judged(texts, decoded, codec.rate, given.judge)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
