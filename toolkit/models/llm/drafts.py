"""Guesses at a reply's tokens. A right one saves a pass, and a wrong one changes nothing."""

from __future__ import annotations

from collections.abc import Generator
from itertools import islice

from toolkit.events import Event, Step
from toolkit.generation.chat import Chat
from toolkit.generation.context import Context
from toolkit.generation.decode import sample
from toolkit.generation.prompt import ChatTemplate, Prompt
from toolkit.text.phrases import PhraseSplitter

LONGEST = 6  # tokens in a draft
IDLE_TOKENS = 8  # in one step of work that is not needed yet, which must not hold up work that is


def draft_reply(
    context: Context[int], template: ChatTemplate, chat: Chat, prompt: Prompt, last: int, earlier: list[int]
) -> Generator[Event, None, list[int]]:
    """The tokens that lead up to the end of the first phrase, if `prompt` is what the user will have said.

    It asks for the logits from their `last` word on, as the reply will, so that the cache can keep them.
    """
    ids: list[int] = []
    if len(prompt.ids) + LONGEST >= chat.settings.max_context:
        return ids
    held = context.shared(prompt.ids[:-1])
    context.rewind(min(held, last))
    for start in range(len(context), len(prompt.ids) - 1, IDLE_TOKENS):
        step = slice(start, min(start + IDLE_TOKENS, len(prompt.ids) - 1))
        context.append(prompt.ids[step], prompt.kinds[step], keep=max(1, step.stop - max(start, last)))
        yield Step("draft")
    logits = context.append(prompt.ids[-1:] + earlier, "assistant", keep=1 + len(earlier))
    for token in islice(sample(context, chat, logits, recurring), LONGEST):
        splitter = PhraseSplitter(first_words=chat.settings.first_phrase_words)
        if token in template.closing[:1] or splitter.push(template.tokenizer.decode([*ids, token])):
            break
        ids.append(token)
        yield Step("draft")
    context.rewind(held)
    return ids


def recurring(ids: list[int]) -> list[int]:
    """What followed the last two `ids`, or else the last one, when they last occurred (prompt lookup)."""
    places = [place for place in range(1, len(ids)) if ids[place - 1] == ids[-1]]
    closer = [place for place in places if place > 1 and ids[place - 2] == ids[-2]]
    return [ids[place] for place in (closer or places)[-1:]]
