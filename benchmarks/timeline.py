"""Draw the README's token timeline from a real turn: `python benchmarks/timeline.py`."""

from __future__ import annotations

from pathlib import Path

from matplotlib import pyplot

from toolkit import load_engine
from toolkit.analysis import plots
from toolkit.analysis.experiments import converse, synthesise

IMAGE = Path(__file__).parents[1] / "docs" / "images" / "timeline.png"
RUNS = 5  # the one with the median latency is drawn


def main() -> None:
    engine = load_engine()
    question = synthesise(engine, "What is the capital of France?")
    traces = [converse(engine, [question]) for _ in range(RUNS)]
    traces.sort(key=lambda trace: trace.turns().latency_ms.iloc[-1])
    plots.timeline(traces[RUNS // 2], span=(-1.9, 1.5))
    pyplot.savefig(IMAGE, dpi=150)


if __name__ == "__main__":
    main()
