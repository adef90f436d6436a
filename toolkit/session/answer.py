"""One reply: the dialogue's answer without its reasoning, carried on through any tool calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from toolkit.engine import Dialogue
from toolkit.events import End, Event, Forgotten, Notice, Text, ToolCall, ToolResult, Transcript
from toolkit.generation.chat import Chat
from toolkit.generation.message import Message, new_id
from toolkit.generation.reasoning import ReasoningFilter
from toolkit.session.calling import ToolRunner, as_message
from toolkit.session.turn import ReplyPart, Turn

MAX_ROUNDS = 8  # of tool calls in one reply


def answer(
    dialogue: Dialogue, chat: Chat, turn: Turn, text: str | None, runner: ToolRunner
) -> Iterator[Event]:
    """Tools run only when the round's last `ToolCall` has been taken and the next event is asked for."""
    events, clients = dialogue.reply(chat, text), {tool.name for tool in chat.tools if not tool.function}
    joined = False  # a call has come since the last text, which ended without a space
    for _ in range(MAX_ROUNDS):
        calls: list[ToolCall] = []
        end = End("finished")
        for event in _without_reasoning(events, turn):
            if isinstance(event, ToolCall):
                calls.append(event)
                joined = joined or bool(turn.part.text[-1:].strip())
            elif isinstance(event, End):
                end = event
            elif isinstance(event, Text) and joined:
                joined = False
                yield Text(f" {event.text.lstrip(' ')}")
            else:
                chat = chat.without(event.messages) if isinstance(event, Forgotten) else chat
                yield event
        if end.reason != "finished" or not calls:
            yield from _ending(end, turn.part)
            return
        for index, call in enumerate(calls):
            calls[index] = _with_own_id(call, chat, turn)
            yield calls[index]
        ours = [call for call in calls if call.name not in clients]
        turn.acted = turn.acted or bool(ours)
        for event in runner.run(ours, chat) if ours else ():
            if isinstance(event, ToolResult):
                turn.part.results.append(as_message(event, turn.number))
            yield event
        if ours != calls:
            yield End("finished", "tool call")
            return
        turn.parts.append(ReplyPart())
        dialogue.begin_turn()  # the user's words are in the history now, and must not be heard twice
        events = (e for e in dialogue.reply(_going_on(chat, turn), None) if not isinstance(e, Transcript))
    yield Notice(f"the reply was ended after {MAX_ROUNDS} rounds of tool calls")
    yield End("limit", "tool calls")


def _without_reasoning(events: Iterable[Event], turn: Turn) -> Iterator[Event]:
    reasoning = ReasoningFilter()
    for event in events:
        if isinstance(event, End) and (text := reasoning.flush()):
            yield Text(text)
        if not isinstance(event, Text):
            yield event
            continue
        text = reasoning.push(event.text)
        if reasoning.misread:  # with a new part, the voice and the history drop the old one's words
            reasoning.misread, turn.parts[-1] = False, ReplyPart(samples=turn.part.samples)
            yield Notice("the reply began with the model's reasoning, which the history leaves out")
        if text:
            yield Text(text)


def _ending(end: End, part: ReplyPart) -> Iterator[Event]:
    if end.reason == "limit" and not (part.text.strip() or part.frames):
        yield Notice(
            f"the model spent all of {end.detail} on reasoning or a tool call, and said nothing; raise it"
        )
    yield end


def _with_own_id(call: ToolCall, chat: Chat, turn: Turn) -> ToolCall:
    """Local models give no id, and some servers give the same one each time."""
    taken = {"", *(known.id for message in (*chat.history, *turn.messages()) for known in message.calls)}
    return replace(call, call_id=new_id()) if call.call_id in taken else call


def _going_on(chat: Chat, turn: Turn) -> Chat:
    """With the turn so far in its history, where the model saw it."""
    own = [Message("system" if turn.asked() else "user", chat.instructions)] if chat.instructions else []
    language = (turn.user.language if turn.user else "") or chat.language
    history = (*chat.history, *own, *turn.messages())
    return replace(chat, history=history, instructions="", unprompted=True, language=language)
