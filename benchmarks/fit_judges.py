"""Fits the judges that the toolkit ships: `python benchmarks/fit_judges.py FOLDER...`.

Each folder has recordings of one whole turn each, in a licence that allows it. Ours were fitted to the clean
recordings of Picovoice's Speech-to-Intent Benchmark (Apache 2.0), less the 80 that the manual measures on,
and to a random sample of speechocean762 (Zhang et al., CC BY 4.0). Their speakers pause less than callers
do, so every other clip is made hesitant, as by `hesitate.py`, and the lengths of pauses are left at those of
callers. Half of the clips go down to 8 kHz.
"""

from __future__ import annotations

import argparse
import pickle
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from hesitate import RATE, hesitant

from toolkit import Engine, hear_silences, load_audio, load_engine, resample
from toolkit.analysis.endpointing import Silence
from toolkit.analysis.replay import find_speech
from toolkit.analysis.turn_fitting.fit import fit_weights
from toolkit.turn_taking.ending import Evidence, judge_ending
from toolkit.turn_taking.weights import FITTED, JudgeWeights, PauseLengths

PRESETS = {"balanced": "openai/whisper-base", "fast": "openai/whisper-tiny"}
# Round numbers, set by reasoning. They decide only the cues that these recordings seldom have.
START = JudgeWeights(
    0, {"recogniser": 1, "mark": 1.5, "meaning": 0.3, "last_word": -2, "answer": 1.5, "voice": 0.5}
)


def hear(engine: Engine, paths: list[Path]) -> Iterator[Silence]:
    random = np.random.default_rng(0)
    for index, path in enumerate(paths):
        samples = load_audio(path)
        if index % 2 and (speech := find_speech(samples, RATE)):
            pauses = [[a[1], b[0]] for a, b in pairwise(speech) if b[0] - a[1] >= 0.2]
            samples = hesitant(samples, speech[-1][1], pauses, random)[0]
        rate = 8000 if index // 2 % 2 else RATE
        heard = hear_silences(engine, np.pad(resample(samples, RATE, rate), (rate // 2, 0)), rate)
        yield from (silence for silence in heard if silence.hearings)


def with_plain_parts(silence: Silence, index: int) -> Silence:
    """As other engines would hear it: with no embedding, and in turn without the models' probabilities."""
    hearings = []
    for hearing in silence.hearings:
        cues = {name: value for name, value in hearing.cues.items() if name != "meaning" or index % 2}
        if index // 2 % 2:
            cues.pop("recogniser", None)
            cues |= judge_ending(Evidence(hearing.words)).evidence
        hearings.append(replace(hearing, cues=cues, embedding=None))
    return replace(silence, hearings=tuple(hearings))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--each", type=int, default=400, help="recordings from each folder")
    parser.add_argument("--keep", type=Path, required=True, help="a folder for what was heard, to fit again")
    flags = parser.parse_args()
    paths = [path for folder in flags.folders for path in sorted(folder.iterdir())[: flags.each]]
    everything: list[Silence] = []
    for preset, recogniser in PRESETS.items():
        if not (kept := flags.keep / f"{preset}.pickle").exists():
            kept.write_bytes(pickle.dumps(list(hear(load_engine(preset, voice="none"), paths))))
        everything += (silences := pickle.loads(kept.read_bytes()))
        weights = fit_weights(silences, replace(START, recogniser=recogniser))
        replace(weights, pauses=PauseLengths()).save(FITTED / f"{preset}.json")
    plain = [with_plain_parts(silence, index) for index, silence in enumerate(everything)]
    replace(fit_weights(plain, START), pauses=PauseLengths()).save(FITTED / "any.json")


if __name__ == "__main__":
    main()
