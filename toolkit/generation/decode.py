"""The decode loop of a text reply."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any

from toolkit.events import End, Event, Token
from toolkit.generation.chat import Chat
from toolkit.generation.context import Context
from toolkit.generation.prompt import ChatTemplate
from toolkit.generation.sampling import Logits, Sampler

Guess = Callable[[list[int]], list[int]]  # from all the tokens so far, those that may come next
LOOP_WINDOW = 128  # tokens


def decode_reply(
    context: Context[Any],
    template: ChatTemplate,
    stop_ids: Collection[int],
    chat: Chat,
    logits: Logits | None = None,
    guess: Guess | None = None,
) -> Iterator[Event]:
    """Continue a context that ends with the opening of a reply: `Token`, `Text` and `ToolCall`, then `End`.

    If guessed tokens already follow the opening, `logits` has a row for the opening and one for each.
    """
    settings, reader = chat.settings, template.reader(chat)
    logits = context.logits()[None] if logits is None else logits
    start = len(context) - len(logits) + 1
    room = settings.max_context - start - len(template.closing)
    end = End("limit", "max_new_tokens" if settings.max_new_tokens <= room else "max_context")
    tokens, said = sample(context, chat, logits, guess), list[int]()
    for length, token in enumerate(islice(tokens, max(0, min(settings.max_new_tokens, room))), start):
        if token in stop_ids:
            end = End("finished")
            break
        said.append(token)
        if _runs_in_circles(said):
            end = End("limit", "repetition")
            break
        yield Token(token, length, context.bytes)
        yield from reader.push(token)
    yield from reader.flush(whole=end.reason == "finished")
    yield end


def _runs_in_circles(ids: list[int]) -> bool:
    """Whether a long reply has stopped saying anything new. Left alone, it would evict the whole history."""
    if len(ids) < 2 * LOOP_WINDOW or len(ids) % 16:
        return False
    runs = list(zip(ids, ids[1:], ids[2:], ids[3:], strict=False))
    return len(set(runs[-LOOP_WINDOW:]) - set(runs[:-LOOP_WINDOW])) < LOOP_WINDOW // 10


def sample(context: Context[Any], chat: Chat, logits: Logits, guess: Guess | None) -> Iterator[int]:
    """Tokens without end. One pass checks several guesses (speculative decoding), which change no token.

    A token is yielded before it enters the cache, so that speech can start one pass sooner.
    """
    sampler = Sampler(chat.settings.sampling, stream=len(chat.history))
    start = len(context) - len(logits) + 1
    ids, guessed = context.slots[:start], context.slots[start:]
    while True:
        for row, expected in zip(logits, [*guessed, None], strict=True):
            ids.append(sampler.sample(row))
            yield ids[-1]
            if ids[-1] != expected:
                break
        context.rewind(len(ids) - 1)
        guessed = guess(ids)[: max(0, chat.settings.max_context - len(ids))] if guess else []
        logits = context.append([ids[-1], *guessed], "assistant", keep=1 + len(guessed))
