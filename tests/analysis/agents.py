"""An agent whose calls follow from the user's words, and manifests for it."""

import json
from dataclasses import replace

from tests.fakes import BurstTranscriber, fake_engine
from toolkit import Tool
from toolkit.events import ToolCall
from toolkit.parts.cascade import Cascade
from toolkit.parts.replying import ReplierModel

CALL = {"name": "reserve", "arguments": {"day": "Friday"}}


def reserve(day):
    if day == "never":
        raise ValueError("we are closed")
    return f"Booked {day}."


RESERVE = Tool("reserve", "Reserve a table.", {"properties": {"day": {"type": "string"}}}, reserve)


class Clerk:
    """Books the last word after "Book" or a sound of 0.7 s. The seed decides whether "lucky" is Friday."""

    def __init__(self):
        self.asked = []

    def reply(self, messages, tools, settings):
        self.asked.append(said := messages[-1]["content"])
        first = said.split()[0]
        if messages[-1]["role"] == "tool":
            yield said
        elif first in ("Book", "7"):
            day = said.split()[-1].replace("lucky", ("Friday", "Monday")[settings.sampling.seed % 2])
            yield ToolCall("", "reserve", json.dumps({"day": day}))
        elif first == "Crash":
            raise RuntimeError("the agent broke")
        elif first != "Hush":
            yield "When?"


def agent(tools=(RESERVE,)):
    model = ReplierModel(clerk := Clerk(), {"llm": "clerk"})
    engine = replace(
        fake_engine(),
        dialogue=lambda: Cascade(BurstTranscriber, model.adapter()),
        capabilities=model.capabilities,
        tools=tools,
    )
    vars(engine)["asked"] = clerk.asked
    return engine


def typed(text, **columns):
    return {"text": text, "typed": True, **columns}


def manifest(folder, *rows):
    (path := folder / "manifest.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
