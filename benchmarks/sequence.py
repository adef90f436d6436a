"""`talk --realtime` against the plain sequence on the same weights, and its memory and speed over 20 turns.

The plain sequence is transformers' Whisper, then `generate` to the end of a sentence, then Piper on it.
Both are timed from the end of the input to the first audible sample. Unix only, for the memory figure.
"""

from __future__ import annotations

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import clips
import numpy as np
from clips import RATE, SETTINGS, Speech

from toolkit import save_audio
from toolkit.models.loading import PRESETS
from toolkit.models.tts.piper.voice import locate
from toolkit.streams.player import first_audible


def talk(speech: list[Speech], *flags: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{index}.wav") for index in range(len(speech))]
        for file, clip in zip(files, speech, strict=True):
            save_audio(file, clip.samples, RATE)
        command = [sys.executable, "-m", "toolkit", "talk", *map(str, files), "--realtime", "--json", *flags]
        lines = subprocess.check_output(
            [*command, "--max-new-tokens", str(SETTINGS.max_new_tokens)], text=True
        )
    return [json.loads(line)["latency_ms"] for line in lines.splitlines()]


def plain(speech: list[Speech]) -> list[float]:
    import onnxruntime
    from piper import PiperConfig, PiperVoice
    from transformers import (
        AutoModelForCausalLM,
        AutoTokenizer,
        WhisperForConditionalGeneration,
        WhisperProcessor,
    )

    (asr, llm), name = PRESETS["fast"], "en_US-ljspeech-medium"
    processor, whisper = (
        WhisperProcessor.from_pretrained(asr),
        WhisperForConditionalGeneration.from_pretrained(asr),
    )
    tokenizer: Any = AutoTokenizer.from_pretrained(llm)
    model: Any = AutoModelForCausalLM.from_pretrained(llm, dtype="float32")
    config = PiperConfig.from_dict(json.loads(Path(f"{locate(name)}.json").read_text()))
    voice = PiperVoice(onnxruntime.InferenceSession(locate(name)), config)
    stops = [tokenizer.eos_token_id, *tokenizer.convert_tokens_to_ids([".", "?", "!"])]
    times = []
    for clip in [speech[0], *speech]:  # the first run warms up
        started = time.perf_counter()
        features = processor(clip.samples, sampling_rate=RATE, return_tensors="pt").input_features
        words = processor.decode(whisper.generate(features, language="en")[0], skip_special_tokens=True)
        messages = [{"role": "system", "content": SETTINGS.system}, {"role": "user", "content": words}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        ids = model.generate(**prompt, max_new_tokens=SETTINGS.max_new_tokens, eos_token_id=stops)
        sentence = tokenizer.decode(ids[0, prompt["input_ids"].shape[1] :], skip_special_tokens=True)
        chunk = next(iter(voice.synthesize(sentence)))
        silent = (first_audible(chunk.audio_float_array) or 0) / chunk.sample_rate
        times.append(1000 * (time.perf_counter() - started + silent))
    return times[1:]


def main() -> None:
    speech = clips.load(clips.parser(__doc__).parse_args())
    cut = [Speech(clip.text, clip.samples[: int(clip.end * RATE)], clip.end) for clip in speech]
    ours, ours_cut = np.median(talk(speech, "--no-history")), np.median(talk(cut, "--no-history"))
    turns = talk([min(cut, key=lambda clip: clip.end)] * 20)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    theirs = np.median(plain(speech))
    print(f"Plain sequence: median {theirs:.0f} ms over {len(speech)} clips")
    print(f"talk --realtime: {ours:.0f} ms, {ours / theirs:.2f} of it")
    print(f"  on clips cut at the end of speech: {ours_cut:.0f} ms, {ours_cut / theirs:.2f} of it")
    print(f"Turn 2: {turns[1]:.0f} ms; turn 20: {turns[19]:.0f} ms, {turns[19] / turns[1]:.2f} times that")
    print(f"Peak memory of talk: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
