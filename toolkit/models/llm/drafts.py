"""Guesses at a reply's tokens. A right one saves a pass, and a wrong one changes nothing."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice

from toolkit.events import Event, Step
from toolkit.generation.chat import Chat
from toolkit.generation.context import Context
from toolkit.generation.decode import sample
from toolkit.generation.prompt import ChatTemplate, Prompt
from toolkit.text.phrases import PhraseSplitter

LONGEST = 6  # tokens in a draft
KEPT = 32  # drafts
IDLE_TOKENS = 8  # in one step of work that is not needed yet, which must not hold up work that is


class Drafts:
    """How one conversation's replies were expected to begin. A small model has few ways to."""

    def __init__(self, template: ChatTemplate) -> None:
        self._template = template
        self._openings: list[list[int]] = []  # the latest first

    def guess(self, start: int, ids: list[int]) -> list[int]:
        """What may follow `ids`, of which the reply's are those from `start`."""
        said = ids[start:]
        rests = (opening[len(said) :] for opening in self._openings if opening[: len(said)] == said)
        return next(filter(None, rests), recurring(ids) if said else [])

    def make(self, context: Context[int], chat: Chat, prompt: Prompt, last: int) -> Iterator[Event]:
        """Add the tokens that lead up to the end of the first phrase, were `prompt` to be answered.

        This asks for the logits from the user's `last` word on, as the reply will, so the cache keeps them.
        """
        end, ids = len(prompt.ids) - 1, list[int]()
        if end + 2 * LONGEST >= chat.settings.max_context:
            return
        held, guess = context.shared(prompt.ids[:end]), partial(self.guess, len(prompt.ids))
        context.rewind(min(held, last))
        for start in range(len(context), end, IDLE_TOKENS):
            step = slice(start, min(start + IDLE_TOKENS, end))
            context.append(prompt.ids[step], prompt.kinds[step], keep=max(1, step.stop - max(start, last)))
            yield Step("draft")
        earlier = guess(prompt.ids)
        logits = context.append(prompt.ids[end:] + earlier, "assistant", keep=1 + len(earlier))
        for token in islice(sample(context, chat, logits, guess), LONGEST):
            splitter = PhraseSplitter(first_words=chat.settings.first_phrase_words)
            if token in self._template.closing[:1] or splitter.push(
                self._template.tokenizer.decode([*ids, token])
            ):
                break
            ids.append(token)
            yield Step("draft")
        context.rewind(held)
        self._openings = [ids, *(other for other in self._openings if other != ids)][:KEPT]


def recurring(ids: list[int]) -> list[int]:
    """What followed the last two `ids`, or else the last one, when they last occurred (prompt lookup)."""
    places = [place for place in range(1, len(ids)) if ids[place - 1] == ids[-1]]
    closer = [place for place in places if place > 1 and ids[place - 2] == ids[-2]]
    return [ids[place] for place in (closer or places)[-1:]]
