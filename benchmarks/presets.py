"""Compares models for the presets: each Whisper's word error, and each chat model's sense, style and tools.

`quiz.csv` is model-written. A `|` parts the turns of a conversation, and `expect` is a pattern for the last
reply or, in a row about tools, for that reply's calls.
"""

from __future__ import annotations

import csv
import re
import time
from collections import defaultdict
from pathlib import Path

import clips
import numpy as np

from toolkit import Settings, StreamingSession, Tool, load_engine
from toolkit.analysis.quality import word_error
from toolkit.events import End, Text, Token, ToolCall
from toolkit.models.asr import loading as recognisers

CHAT_MODELS = [f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M")]
CHAT_MODELS.append("ibm-granite/granite-4.0-350m")
MOST_WORDS = 45  # about 15 s of speech
MARKUP = re.compile(r"[*#`|]|^\s*(?:-|\d+\.) ", re.MULTILINE)


def tool(name: str, description: str, **types: str) -> Tool:
    properties = {argument: {"type": kind} for argument, kind in types.items()}
    return Tool(name, description, {"properties": properties, "required": list(types)})


TOOLS = (
    tool("weather", "The weather in a city now.", city="string"),
    tool("set_timer", "Start a timer.", minutes="integer"),
    tool("reserve", "Book a table at the restaurant.", day="string", guests="integer"),
)


def examine(name: str) -> str:
    """A reply is in spoken style if it is whole, short and without markup."""
    engine, scores, steps = load_engine(llm=name, warm=False), defaultdict(list), []
    for row in csv.DictReader(Path(__file__).with_name("quiz.csv").read_text().splitlines()):
        with_tools = row["kind"] == "tool"
        with StreamingSession(engine, Settings(mode="text"), tools=TOOLS if with_tools else ()) as session:
            *_, events = (list(session.generate(turn.strip())) for turn in row["text"].split("|"))
        said = "".join(event.text for event in events if isinstance(event, Text))
        calls = " ".join(event.name + event.arguments for event in events if isinstance(event, ToolCall))
        if row["expect"]:
            right = re.search(row["expect"], (calls if with_tools else said).lower())
            scores["tools" if with_tools else "sense"].append(bool(right))
        if not with_tools:
            whole = any(isinstance(event, End) and event.reason == "finished" for event in events)
            scores["style"].append(whole and len(said.split()) <= MOST_WORDS and not MARKUP.search(said))
            steps += [event.duration for event in events if isinstance(event, Token)]
    shares = ", ".join(f"{kind} {sum(marks)} of {len(marks)}" for kind, marks in scores.items())
    return f"{name}: {shares}, {1000 * np.median(steps):.0f} ms a token"


def main() -> None:
    parser = clips.parser(__doc__, max_seconds=30)
    parser.add_argument(
        "--asr", nargs="*", default=[f"openai/whisper-{s}" for s in ("tiny", "base", "small")]
    )
    parser.add_argument("--llm", nargs="*", default=CHAT_MODELS)
    flags = parser.parse_args()
    speech = clips.load(flags)
    for name in flags.asr:
        whisper, started = recognisers.load(name), time.perf_counter()
        heard = [whisper.transcribe(clip.samples) for clip in speech]
        ms = 1000 * (time.perf_counter() - started) / len(speech)
        print(
            f"{name}: word error {word_error([c.text for c in speech], heard).rate:.1%}, {ms:.0f} ms a clip"
        )
    for name in flags.llm:
        print(examine(name), flush=True)


if __name__ == "__main__":
    main()
