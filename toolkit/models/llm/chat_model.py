"""A local chat model: its weights, and one conversation in its KV cache."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import transformers

from toolkit.engine import Capabilities
from toolkit.errors import ModelError
from toolkit.events import Event, Notice, Step
from toolkit.generation.chat import Chat
from toolkit.generation.context import STEP_TOKENS, Cache, Context
from toolkit.generation.decode import decode_reply
from toolkit.generation.eviction import after_eviction, make_room, require_fit
from toolkit.generation.prompt import ChatTemplate, Prompt
from toolkit.models.hub import fetch_checkpoint, loading, read_json, revision
from toolkit.models.llm.drafts import IDLE_TOKENS, Drafts
from toolkit.models.llm.endings import EndingScorer
from toolkit.models.llm.int8 import Int8Model
from toolkit.models.options import EngineOptions

log = logging.getLogger(__name__)


class ChatModel:
    def __init__(self, name: str, options: EngineOptions) -> None:
        folder = fetch_checkpoint(name, options.trust_remote_code)
        config = read_json(folder / "config.json")
        with loading(name):
            # AutoTokenizer imports torch, so it is kept for checkpoints that need converting.
            plain = (folder / "tokenizer.json").exists()
            kind = transformers.TokenizersBackend if plain else transformers.AutoTokenizer
            tokenizer = kind.from_pretrained(folder, trust_remote_code=options.trust_remote_code)
            self.template = ChatTemplate(tokenizer, config.get("model_type", ""))
            backend, self.cache = _backend(name, folder, options)
        self.info = {"llm": name, "llm_revision": revision(folder), "llm_backend": backend}
        # Only there are the logits the same to the bit however tokens are grouped, and rewinding is free.
        self.exact = backend == "int8"
        self.capabilities = Capabilities(tools=self.template.shows_tools, drafts=True, measures=True)
        self.positions: int | None = config.get("max_position_embeddings")
        self.stop_ids = _stop_ids(folder, self.template)
        self.endings = EndingScorer(tokenizer, self.stop_ids)

    def adapter(self) -> LocalChatAdapter:
        return LocalChatAdapter(self)


class LocalChatAdapter:
    def __init__(self, model: ChatModel) -> None:
        self.model = model
        self._empty()

    def _empty(self) -> None:
        self.context = Context(self.model.cache())
        self._successor: Context[int] | None = None  # what the next eviction will leave
        self._held: tuple[Chat, str] | None = None  # what the cache is known to be up to date with
        self._shown: Chat | None = None  # and what the model is shown of that chat
        self._idle_work: Iterator[Event] | None = None
        self._drafts = Drafts(self.model.template)

    @property
    def length(self) -> int:
        return len(self.context)

    def prefill(self, chat: Chat, words: str) -> Iterator[Event]:
        if self._held == (chat, words):
            return
        template = self.model.template
        kept, prompt = yield from self._fit(
            chat,
            lambda c: template.listening(c, words) if c.listening else template.history(c),
            answering=False,
        )
        limit = kept.settings.max_context
        yield from self.context.sync(prompt.ids[:limit], prompt.kinds[:limit])
        self.context.mark()
        self._held, self._shown = (chat.without(len(chat.history) - len(kept.history)), words), kept

    def anticipate(self, heard: str) -> Event | None:
        if self._held and self._shown and not self._idle_work:
            chat, words = self._shown, self._held[1]
            self._idle_work = self._draft(chat, heard or words) if words else self._build_successor(chat)
        return next(self._idle_work or iter(()), None)

    def reply(self, chat: Chat, words: str) -> Iterator[Event]:
        template, endings = self.model.template, self.model.endings
        kept, prompt = yield from self._fit(chat, lambda c: template.answering(c, words), answering=True)
        if chat.tools and template.shows_tools and not template.takes_tools:
            yield Notice("transformers cannot read this model's tool calls, so it answers without tools")
        # One pass from the user's last word gives the verdict and the first token, and checks the draft.
        last = endings.last_word(prompt) if words else len(prompt.ids) - 1
        first = min(last, max(self.context.shared(prompt.ids), last - STEP_TOKENS))
        yield from self.context.sync(prompt.ids[:first], prompt.kinds[:first])
        guess = functools.partial(self._drafts.guess, len(prompt.ids))
        draft = guess(prompt.ids)[: kept.settings.max_context - len(prompt.ids)]
        ids, kinds = prompt.ids[first:] + draft, prompt.kinds[first:] + ["assistant"] * len(draft)
        logits = self.context.append(ids, kinds, keep=len(self.context) + len(ids) - last)
        yield self.context.change("append", len(ids))
        if words:
            yield endings.verdict(words, logits[0])
        rows, stops = logits[-1 - len(draft) :], self.model.stop_ids
        yield from decode_reply(
            self.context, template, stops, kept, rows, guess if self.model.exact else None
        )

    def require_fit(self, chat: Chat, what: str) -> None:
        require_fit(
            chat.within(self.model.positions), lambda c: len(self.model.template.history(c).ids), what
        )

    def close(self) -> None:
        self._empty()

    def _draft(self, chat: Chat, heard: str) -> Iterator[Event]:
        if self.model.exact:
            prompt = self.model.template.answering(chat, heard)
            yield from self._drafts.make(self.context, chat, prompt, self.model.endings.last_word(prompt))

    def _build_successor(self, chat: Chat) -> Iterator[Event]:
        """A second cache with the turns that will outlive the next eviction, which then costs nothing."""
        rendered = functools.cache(self.model.template.history)
        if not (left := after_eviction(chat, lambda c: len(rendered(c).ids))):
            self._successor = None
            return
        if self._successor is None:
            self._successor = Context(self.model.cache())
        self._successor.mark()
        for _ in self._successor.sync(rendered(left).ids, rendered(left).kinds, at_once=IDLE_TOKENS):
            yield Step("eviction")

    def _fit(
        self, chat: Chat, render: Callable[[Chat], Prompt], answering: bool
    ) -> Generator[Event, None, tuple[Chat, Prompt]]:
        self._held, self._idle_work = None, None
        chat, rendered = chat.within(self.model.positions), functools.cache(render)
        kept = yield from make_room(chat, lambda c: len(rendered(c).ids), answering)
        prompt, old, new = rendered(kept), self.context, self._successor
        if new and new.shared(prompt.ids) > old.shared(prompt.ids):
            self.context, self._successor = new, None
            yield new.change("evict", max(0, len(old) - len(new)))
        return kept, prompt


def _backend(name: str, folder: Path, options: EngineOptions) -> tuple[str, Callable[[], Cache[int]]]:
    if not options.uses_torch():
        try:
            return "int8", Int8Model(name, folder).cache
        except ModelError as error:
            if options.backend == "int8":
                raise ModelError(f"{name} cannot run in int8: {error}; use --backend torch") from error
            log.warning("%s cannot run in int8 (%s), so it runs in torch", name, error)
    from transformers import AutoModelForCausalLM

    from toolkit.models.devices import load_pretrained
    from toolkit.models.llm.torch_cache import causal_cache

    model = load_pretrained(
        AutoModelForCausalLM, folder, options.device, options.dtype, options.trust_remote_code
    )
    return f"torch {model.device} {model.dtype}", lambda: causal_cache(model)


def _stop_ids(folder: Path, template: ChatTemplate) -> frozenset[int]:
    path = folder / "generation_config.json"
    listed: Any = read_json(path).get("eos_token_id") if path.exists() else None
    ids = [*(listed if isinstance(listed, list) else [listed]), template.tokenizer.eos_token_id]
    ids += [i for i in template.closing if i in template.tokenizer.added_tokens_decoder][:1]
    return frozenset(i for i in ids if i is not None)
