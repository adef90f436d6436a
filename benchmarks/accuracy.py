"""What streaming costs in quality: the transcript, the spoken reply, and the vocoder's samples."""

from __future__ import annotations

from pathlib import Path

import clips
import numpy as np
from clips import RATE, Speech
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from toolkit import AudioStreamDecoder, Engine, Settings, StreamingSession, TextStreamBridge, load_engine
from toolkit.analysis.fidelity import snr
from toolkit.analysis.quality import JUDGE, intelligibility, word_error
from toolkit.analysis.replay import SkippingClock, replay
from toolkit.events import Transcript
from toolkit.models.tts.piper.voice import PiperVoice

BRIEF = Settings(max_new_tokens=4)


def transcripts(engine: Engine, speech: list[Speech]) -> None:
    name = engine.info["asr"]
    processor, whisper = (
        WhisperProcessor.from_pretrained(name),
        WhisperForConditionalGeneration.from_pretrained(name),
    )

    def full_window(clip: Speech) -> str:
        features = processor(clip.samples, sampling_rate=RATE, return_tensors="pt").input_features
        return str(processor.decode(whisper.generate(features, language="en")[0], skip_special_tokens=True))

    def one_turn(clip: Speech) -> str:
        session = StreamingSession(engine, BRIEF, eager=False)
        session.feed_audio(clip.samples, RATE)
        return next(
            event.text for event in session.generate() if isinstance(event, Transcript) and event.final
        )

    def hands_free(clip: Speech) -> str:
        return replay(
            StreamingSession(engine, BRIEF, clock=SkippingClock()), clip.samples, RATE, clip.end
        ).transcript

    for label, hear in {
        "transformers, full window": full_window,
        "one turn": one_turn,
        "hands-free": hands_free,
    }.items():
        error = word_error([clip.text for clip in speech], [hear(clip) for clip in speech])
        print(f"Transcript, {label}: {error.rate:.1%} of {sum(error.lengths)} words", flush=True)


def replies(voice: PiperVoice, sentences: list[str], seeds: int) -> None:
    """The voice is random, and one seed's word error is off by a point or more."""
    codec = voice.codec
    errors: dict[str, list[float]] = {"whole sentences": [], "streamed": []}
    for seed in range(seeds):
        random, bridge = (
            np.random.default_rng(seed),
            TextStreamBridge(voice, Settings().updated({"seed": seed})),
        )
        frames = [voice.frames(sentence, random) for sentence in sentences]
        whole = [codec.decode(sentence) for sentence in frames]
        streamed = [np.concatenate(list(bridge.stream(sentence))) for sentence in sentences]
        for rates, audio in zip(errors.values(), (whole, streamed), strict=True):
            rates.append(intelligibility(sentences, audio, codec.rate).rate)
    for label, rates in errors.items():
        each = ", ".join(f"{rate:.1%}" for rate in rates)
        print(f"Spoken reply, {label}: {np.mean(rates):.1%} by {JUDGE} (seeds: {each})")
    decoder = AudioStreamDecoder(codec)
    chunked = (np.concatenate(decoder.push(sentence) + decoder.flush()) for sentence in frames)
    print(f"Chunked against offline decoding: at least {min(map(snr, whole, chunked)):.0f} dB")


def main() -> None:
    parser = clips.parser(__doc__, max_seconds=30)
    parser.add_argument("--sentences", type=Path, help="a file of sentences to speak; the first 50 are used")
    parser.add_argument("--only", choices=["transcripts", "replies"])
    parser.add_argument("--seeds", type=int, default=4, help="how often each sentence is spoken")
    flags = parser.parse_args()
    engine = load_engine()
    if flags.only != "replies":
        transcripts(engine, clips.load(flags))
    if flags.only != "transcripts":
        assert isinstance(engine.voice, PiperVoice)
        replies(
            engine.voice,
            flags.sentences.read_text().splitlines()[:50] if flags.sentences else [*clips.QUESTIONS],
            flags.seeds,
        )


if __name__ == "__main__":
    main()
