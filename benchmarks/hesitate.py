"""Makes recorded turns more hesitant: `python benchmarks/hesitate.py MANIFEST FOLDER`.

Each real pause is lengthened, and further ones are put in at the quietest moment near a random point, which
is mostly a gap between words. They are filled with the clip's own room tone. The lengths are seeded, and
drawn so that a fifth are over 0.9 s, as among telephone callers.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

import numpy as np

from toolkit import load_audio, save_audio
from toolkit.events import Samples

RATE, FRAME = 16_000, 320
MEDIAN, SPREAD, LONGEST = 0.5, 0.67, 2.0  # a pause's log-normal length in seconds
EXTRA = 0.25  # further pauses for each second of speech
EDGE, SEARCH = 0.5, 0.2  # seconds: kept clear at both ends, and searched to either side for a gap


def hesitant(
    samples: Samples, speech_end: float, pauses: list[list[float]], random: np.random.Generator
) -> tuple[Samples, float]:
    """The longer clip, and the seconds that were added before the end of its speech."""
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    power = np.square(frames).mean(1)
    tone = frames[np.argsort(power)[: max(1, len(frames) // 10)]]
    start = float(np.argmax(power > power.max() / 300)) * FRAME / RATE
    gaps = {round((a + b) / 2 * RATE / FRAME): b - a for a, b in pauses}  # by frame: the length so far
    room = speech_end - start - 2 * EDGE
    for point in start + EDGE + room * random.random(random.poisson(EXTRA * room) if room > 0 else 0):
        first, last = (round((point + side) * RATE / FRAME) for side in (-SEARCH, SEARCH))
        if not any(first - 10 < frame < last + 10 for frame in gaps):
            gaps[first + int(power[first:last].argmin())] = 0.0
    pieces, done = [], 0
    for frame, length in sorted(gaps.items()):
        wanted = min(LONGEST, MEDIAN * random.lognormal(0, SPREAD))
        count = max(0, round((wanted - length) * RATE / FRAME))
        pieces += [samples[done : frame * FRAME], tone[random.integers(len(tone), size=count)].reshape(-1)]
        done = frame * FRAME
    longer = np.concatenate([*pieces, samples[done:]])
    return longer, (len(longer) - len(samples)) / RATE


def main(manifest: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    random, rows = np.random.default_rng(0), []
    for index, row in enumerate(map(json.loads, manifest.read_text().splitlines())):
        samples = load_audio(manifest.parent / row["audio"])
        longer, added = hesitant(samples, row["speech_end"], row.get("pauses", []), random)
        save_audio(folder / f"{index}.flac", longer, RATE)
        rows.append(
            {"audio": f"{index}.flac", "text": row.get("text"), "speech_end": row["speech_end"] + added}
        )
    (folder / "manifest.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
