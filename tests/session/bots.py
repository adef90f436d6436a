"""Plain repliers in an engine of fakes."""

from tests.fakes import BurstTranscriber, LoudnessDetector, WordVoice
from toolkit.engine import Engine
from toolkit.events import ToolCall
from toolkit.models.llm import loading as repliers
from toolkit.models.options import EngineOptions
from toolkit.parts.cascade import Cascade


class Bot:
    """Gives each scripted reply in turn, and the last one for good."""

    def __init__(self, *replies):
        self.replies, self.asked, self.offered = list(replies or ["Fine."]), [], []

    def reply(self, messages, tools):
        self.asked.append(messages)
        self.offered.append([tool["function"]["name"] for tool in tools])
        return self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]

    def seen(self):
        """The last request, after its system prompt."""
        return [(message["role"], message["content"].strip()) for message in self.asked[-1][1:]]


def engine_of(replier, **options):
    model = repliers.load(replier, EngineOptions(**options))
    return Engine(
        lambda: Cascade(BurstTranscriber, model.adapter()),
        voice=WordVoice(),
        detector=LoudnessDetector,
        capabilities=model.capabilities,
    )


def call(name="add", arguments='{"a": 2, "b": 3}', id=""):
    return ToolCall(id, name, arguments)


def add(a: int, b: int) -> int:
    """Add two numbers.

    Args:
        a: The first.
        b: The second.
    """
    return a + b


def said(session):
    return [(message.role, message.text.strip()) for message in session.history]


def pull_to(reply, kind):
    return next(event for event in reply if event.kind == kind)
