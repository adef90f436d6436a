"""Keeps a chat within its context: long tool results are cut, and the oldest exchanges are dropped."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Generator
from dataclasses import replace
from itertools import pairwise, takewhile

from toolkit.errors import require
from toolkit.events import Event, Forgotten, Notice
from toolkit.generation.chat import Chat
from toolkit.generation.message import Message

Size = Callable[[Chat], int]  # the cache positions that a chat needs
USUAL_TURN = 64  # cache positions kept free for the user's next turn
LEAST_REPLY = 16  # and for a reply to open, after a message that only just fits


def make_room(chat: Chat, size: Size, answering: bool) -> Generator[Event, None, Chat]:
    """What the model is shown of `chat`. `size` includes the user's new turn if `answering`.

    All that stays after an eviction must be computed again, so half the context is freed at once, and
    between turns if possible. Results are cut only in what is returned: the history keeps them whole.
    """
    limit, reply = chat.settings.max_context, chat.settings.max_new_tokens
    reply = reply if reply < limit else limit // 8  # only the context limits it, and most replies are short
    spare = min(reply, limit // 4) if answering else min(reply + USUAL_TURN, limit // 2)
    shown, dropped = _with_results_cut(chat, size, limit // 2), 0
    if size(shown) + spare > limit:
        dropped = _to_drop(shown, size, spare, answering)
        shown = shown.without(dropped)
    if answering and size(shown) + spare > limit:
        room = limit - spare - size(replace(shown, history=_cut(shown.history, 0)))
        shown = _with_results_cut(chat.without(dropped), size, max(room, 0))
        if size(shown) >= limit and not chat.unprompted:  # the user's new words come before an old call
            dropped, shown = len(chat.history) - chat.pinned, shown.without(len(shown.history))
        needs = size(shown)
        require(
            needs < limit,
            f"this turn needs {needs:,} tokens with the system prompt; max_context is {limit:,}",
        )
    if dropped:
        yield Forgotten(dropped, "the context is full")
    latest = takewhile(lambda message: message.role == "tool", reversed(shown.history))
    if answering and any(result not in chat.history for result in latest):
        yield Notice(f"a tool's result was cut to fit a max_context of {limit:,} tokens")
    return shown


def require_fit(chat: Chat, size: Size, what: str) -> None:
    """Refuse a `chat` that leaves no room for a reply."""
    needs, limit = size(chat) + LEAST_REPLY, chat.settings.max_context
    require(needs <= limit, f"{what} would need a context of {needs:,} tokens; max_context is {limit:,}")


def after_eviction(chat: Chat, size: Size) -> Chat | None:
    """What `make_room` will leave of `chat` when later turns have filled the context, once that is known."""
    if size(chat) <= chat.settings.max_context // 2:
        return None
    cuts = _cuts(chat)
    return chat.without(cuts[n]) if (n := _frees_half(chat, size, cuts)) < len(cuts) - 1 else None


def _to_drop(chat: Chat, size: Size, spare: int, answering: bool) -> int:
    cuts = _cuts(chat)
    last, chosen = len(cuts) - 1, _frees_half(chat, size, cuts)
    room = chat.settings.max_context - spare * answering
    if last and chosen == last and size(chat.without(cuts[last - 1])) <= room:
        chosen -= 1  # the last exchange stays if it can
    return cuts[chosen]


def _cuts(chat: Chat) -> list[int]:
    """How many messages may be dropped. An exchange stays if the reply goes on from its tool call."""
    cuts = [start - chat.pinned for start in chat.exchanges()]
    goes_on = cuts and (chat.history[-1].calls or chat.history[-1].role == "tool")
    return cuts if goes_on else [*cuts, len(chat.history) - chat.pinned]


def _frees_half(chat: Chat, size: Size, cuts: list[int]) -> int:
    """The first cut that drops half a context and leaves no more than that, or else the last."""
    half = chat.settings.max_context // 2
    most = min(half, size(chat) - half)
    return bisect_left(range(len(cuts) - 1), True, key=lambda n: size(chat.without(cuts[n])) <= most)


def _with_results_cut(chat: Chat, size: Size, tokens: int) -> Chat:
    """The results of each exchange take `tokens` together. The longest are cut, to the same length."""
    history = chat.history[: chat.pinned]
    for start, stop in pairwise([*chat.exchanges(), len(chat.history)]):
        exchange = whole = chat.history[start:stop]
        results = [message.text for message in whole if message.role == "tool"]
        if sum(len(text.encode()) for text in results) > tokens:  # a token has at least a byte
            length, bare = max(map(len, results)), size(replace(chat, history=_cut(whole, 0)))
            while length and (taken := size(replace(chat, history=exchange)) - bare) > tokens:
                length = int(0.95 * length * tokens / taken)
                exchange = _cut(whole, length)
        history += exchange
    return replace(chat, history=history)


def _cut(messages: tuple[Message, ...], length: int) -> tuple[Message, ...]:
    def cut(text: str) -> str:
        return min(text, f"{text[:length]} [cut from {len(text):,} characters]", key=len)

    return tuple(replace(m, text=cut(m.text)) if m.role == "tool" else m for m in messages)
