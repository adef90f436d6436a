"""`speech-toolkit codec`."""

from __future__ import annotations

import json
import math
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolkit.cli.options import AsJson, with_options
from toolkit.cli.outputs import check_outputs, save_speech
from toolkit.errors import require
from toolkit.io.output import write_each
from toolkit.models.options import EngineOptions
from toolkit.streams.decoder import Chunking

if TYPE_CHECKING:
    from toolkit.models.codecs.neural import NeuralCodec

FLAGS = ("codec", "device", "first_chunk_frames", "chunk_frames", "context_frames", "overlap_frames", "fade")
LINES = {  # each figure's name and form
    "first_chunk_delay_ms": ("First-chunk delay", "{:.0f} ms"),
    "gapless_delay_ms": ("Delay for playback without gaps", "{:.0f} ms"),
    "real_time_factor": ("Real-time factor, decoding", "{:.2f}"),
    "encoder_real_time_factor": ("Real-time factor, encoding", "{:.2f}"),
    "snr_db": ("SNR against offline", "{:.1f} dB"),
    "log_mel_db": ("Log-mel distance from offline", "{:.2f} dB"),
    "chunks": ("Chunks", "{}"),
    "seam_step": ("Largest step at a seam", "{:.4f} of full scale"),
    "click_score": ("Worst click score at a seam", "{:.2f}"),
}


@with_options(only=FLAGS)
def codec(
    recording: Annotated[Path, typer.Argument(help="An audio file.")],
    out: Annotated[Path, typer.Option(help="The audio file to write.")],
    codebooks: Annotated[
        int | None, typer.Option(min=1, help="How many to use; 8 of Mimi's by default, and all of another's.")
    ] = None,
    as_json: AsJson = False,
    *,
    models: EngineOptions,
    chunking: Chunking,
) -> None:
    """Take a recording through a neural codec, chunk by chunk, and measure what streaming costs.

    --codec takes Mimi, EnCodec, DAC or Xcodec, and is kyutai/mimi by default.
    """
    from toolkit.analysis.fidelity import stream_frames
    from toolkit.io.audio_files import check_audio_output, read_audio
    from toolkit.streams.audio import resample

    require(chunking.overlap_frames or chunking.fade == "linear", "--fade needs --overlap-frames above 0")
    check_audio_output(out)
    check_outputs({"audio": out}, [recording])
    samples, rate = read_audio(recording)

    from toolkit.models.codecs.loading import load_codec

    loaded = load_codec(models.codec or "kyutai/mimi", codebooks, models.device)
    setup = _setup(loaded, chunking)
    require(
        chunking.overlap_frames <= setup["chunk_frames"],
        f"--overlap-frames can be at most the chunk's {setup['chunk_frames']}; raise --chunk-frames",
    )
    samples = resample(samples, rate, loaded.rate)
    require(len(samples), f"{recording} has no sound")
    seconds, started = len(samples) / loaded.rate, time.perf_counter()
    frames = loaded.encode(samples)
    encoding = (time.perf_counter() - started) / seconds
    streamed = stream_frames(loaded, frames, chunking)
    figures = streamed.figures() | {"encoder_real_time_factor": encoding}
    write_each(
        partial(save_speech, out, streamed.samples[: len(samples)], loaded.rate),
        partial(_print_json if as_json else _print, setup, figures),
    )


def _setup(codec: NeuralCodec, chunking: Chunking) -> dict[str, Any]:
    """What the options came to for this codec."""
    first, full = chunking.sizes(codec)
    return {
        "codec": codec.name,
        "codebooks": codec.codebooks,
        "bitrate": codec.bitrate,
        "frame_ms": 1000 * codec.hop / codec.rate,
        "first_chunk_frames": first,
        "chunk_frames": full,
        "context_frames": chunking.context(codec),
        "overlap_frames": chunking.overlap_frames,
    }


def _print(setup: dict[str, Any], figures: dict[str, float]) -> None:
    print(
        "{codec}, codebooks: {codebooks} ({bitrate:.0f} bit/s). A frame is {frame_ms:.3g} ms.".format_map(
            setup
        )
    )
    sizes = "first chunk {first_chunk_frames}, full chunk {chunk_frames}".format_map(setup)
    if context := setup["context_frames"]:
        around = f"context {context[0]} before and {context[1]} after, crossfade {setup['overlap_frames']}"
        print(f"Decoded in windows. In frames: {sizes}, {around}.")
    else:
        print(f"Decoded with the codec's own state. In frames: {sizes}.")
    for name, (label, form) in LINES.items():
        print(f"{label:34}{'' if math.isnan(figures[name]) else form.format(figures[name])}".rstrip())


def _print_json(setup: dict[str, Any], figures: dict[str, float]) -> None:
    from toolkit.analysis.fidelity import as_json

    print(json.dumps(setup | as_json(figures), indent=2))
