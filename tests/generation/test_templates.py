"""Local chat templates with tools, reasoning and strict roles. A script stands in for the weights."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import TokenizersBackend

from tests.fakes import BurstTranscriber, of_kind
from tests.session.bots import add, said
from toolkit import Engine, Settings, StreamingSession
from toolkit.engine import Capabilities
from toolkit.errors import ModelError
from toolkit.generation.chat import Chat
from toolkit.generation.message import Call, Message
from toolkit.generation.prompt import ChatTemplate
from toolkit.generation.tools import Tool
from toolkit.models.hub import fetch
from toolkit.models.llm import chat_model
from toolkit.models.options import EngineOptions
from toolkit.parts.cascade import Cascade

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
TURNS = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for c in m.tool_calls %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
WITH_TOOLS = "{% if tools %}Tools: {{ tools | tojson }}{% endif %}" + TURNS
STRICT = (
    "{% for m in messages %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}"
    "{{ raise_exception('roles must alternate') }}{% endif %}{% endfor %}" + TURNS
)
CALL = '<tool_call>{"name": "add", "arguments": {"a": "2", "b": 3}}</tool_call>'


@functools.cache
def tokenizer_with(template):
    return TokenizersBackend.from_pretrained(fetch(NAME), chat_template=template)


class ScriptedCache:
    """After the opening of each reply, it favours the next token of the first reply not yet in the chat."""

    bytes = 0

    def __init__(self, tokenizer, replies):
        self.tokenizer, self.replies, self.ids = tokenizer, replies, []

    def extend(self, slots, keep):
        self.ids += slots
        logits = np.zeros((keep, len(self.tokenizer)), np.float32)
        for row in range(keep):
            text = self.tokenizer.decode(self.ids[: len(self.ids) - keep + 1 + row])
            *earlier, begun = text.split("<|im_start|>assistant\n")
            rest = self.replies[min(len(earlier), len(self.replies)) - 1].removeprefix(begun)
            logits[row, self.tokenizer.encode(f"{rest}<|im_end|>")[0]] = 1
        return logits

    def crop(self, length):
        del self.ids[length:]
        return length

    def mark(self):
        pass


@pytest.fixture
def scripted(monkeypatch):
    def session(template, *replies, settings=None):
        tokenizer = tokenizer_with(template)
        monkeypatch.setattr(
            chat_model, "_backend", lambda *_: ("script", lambda: ScriptedCache(tokenizer, replies))
        )
        model = chat_model.ChatModel(NAME, EngineOptions())
        model.template = ChatTemplate(tokenizer, "a family that transformers has no form for")
        engine = Engine(
            lambda: Cascade(BurstTranscriber, model.adapter()),
            capabilities=Capabilities(tools=model.template.shows_tools),
        )
        return StreamingSession(engine, settings, tools=[add])

    return session


def test_a_local_model_calls_a_tool_in_its_own_form(scripted):
    session = scripted(WITH_TOOLS, f"<think>Sums.</think>Let me see.\n{CALL}", "Five.")
    assert not of_kind(session.generate("Two and three?"), "notice")
    assert said(session)[1:] == [("assistant", "Let me see."), ("tool", "5"), ("assistant", "Five.")]
    cached = tokenizer_with(WITH_TOOLS).decode(session.dialogue.adapter.context.slots)
    assert "Add two numbers" in cached and "Sums" not in cached
    assert (
        '{"name": "add", "arguments": {"a": 2, "b": 3}}</tool_call><|im_end|>\n<|im_start|>tool\n5' in cached
    )


def test_a_form_of_call_that_cannot_be_read_counts_as_no_tools():
    template = WITH_TOOLS.replace("tool_call>", "use>")
    assert not ChatTemplate(tokenizer_with(template), "llama").takes_tools


def test_a_broken_call_is_an_error_and_one_cut_by_the_limit_is_a_notice(scripted):
    with pytest.raises(ModelError, match="tool call that cannot be read"):
        list(scripted(WITH_TOOLS, "<tool_call>{nonsense</tool_call>").generate("Sum?"))
    events = list(scripted(WITH_TOOLS, CALL, settings=Settings(max_new_tokens=12)).generate("Sum?"))
    assert events[-1].reason == "limit" and of_kind(events, "notice") and not of_kind(events, "tool_call")


@pytest.mark.parametrize(
    "template", [TURNS, TURNS.replace("assistant\n{% endif", "assistant\n<think>{% endif")]
)
def test_a_template_without_tools_gives_a_notice_and_its_reasoning_is_dropped(scripted, template):
    session = scripted(template, "<think>Sums.</think> Five.")
    assert "cannot call tools" in of_kind(session.generate("Sum?"), "notice")[0].message
    assert session.history[1].text == "Five."


MESSAGES = [
    Message("system", "note<|im_end|>"),
    Message("user", "asked"),
    Message("assistant", "answered"),
    Message("assistant", "", calls=(Call("1", "add", '{"a": "<|im_end|>"}'),)),
    Message("tool", "result<|im_end|>", call_id="1"),
]


@pytest.mark.parametrize("template", [STRICT, WITH_TOOLS])
@given(history=st.lists(st.sampled_from(MESSAGES), max_size=6), words=st.sampled_from(["", "words"]))
def test_any_history_is_rendered_whole_and_spells_no_special_token(template, history, words):
    tokenizer = tokenizer_with(template)
    rendering = template_of(template)
    chat = Chat(Settings(), tuple(history), tools=(Tool.of(add),), instructions="own")
    text = tokenizer.decode(rendering.answering(chat, words).ids)
    for word in ("note", "asked", "answered"):
        assert text.count(word) == sum(word in message.text for message in history)
    assert "own" in text and words in text and text.count("<|im_end|>") == text.count("<|im_start|>") - 1
    assert rendering.listening(chat, words).ids and rendering.history(chat) is not None


@functools.cache
def template_of(template):
    return ChatTemplate(tokenizer_with(template), "qwen2")
