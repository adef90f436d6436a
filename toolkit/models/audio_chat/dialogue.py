"""A dialogue that prefills the user's audio into the model's own KV cache."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from toolkit.engine import Detector
from toolkit.events import End, Event, Samples, Transcript
from toolkit.generation.chat import Chat, Settings
from toolkit.generation.context import Cache, Context
from toolkit.generation.decode import decode_reply
from toolkit.generation.eviction import make_room, require_fit
from toolkit.generation.message import Message
from toolkit.generation.sampling import Logits
from toolkit.models.audio_chat.gate import SpeechGate
from toolkit.models.audio_chat.recording import EncodedAudio, Slot, SpeechEncoder
from toolkit.models.audio_chat.template import AudioTemplate, Layout


@dataclass(frozen=True, eq=False)
class AudioModel:
    """The loaded parts that all conversations share."""

    template: AudioTemplate
    encoder: SpeechEncoder
    cache: Callable[[], Cache[Slot]]
    stop_ids: frozenset[int]
    detector: Callable[[], Detector]
    language: str = "en"  # that it is asked to reply in


def stop_ids(model: Any, template: AudioTemplate) -> frozenset[int]:
    """The tokens that end a reply: the checkpoint's own, and the one that closes a turn."""
    ends = model.generation_config.eos_token_id
    return frozenset([*([ends] if isinstance(ends, int) else ends or []), *template.closing[:1]])


class AudioDialogue:
    """Hears audio and answers in text. It writes no transcript: a turn's text is only what was typed.

    A model that also speaks overrides `logits`, `_adapted`, `_spoken` and `_answer`.
    """

    def __init__(self, model: AudioModel) -> None:
        self._model = model
        self._start()

    @property
    def length(self) -> int:
        return len(self.context)

    def logits(self) -> Logits:
        """The next text token's logits[V]."""
        return self.context.logits()

    def begin_turn(self) -> None:
        self._gate, self._recording = SpeechGate(self._model.detector()), EncodedAudio(self._model.encoder)

    def hear(self, samples: Samples) -> None:
        self._gate.push(samples)

    def prefill(self, chat: Chat) -> Iterator[Event]:
        early = chat.listening and chat.settings.prefill
        heard = self._listen().slots(final=False) if early else []
        kept = yield from self._make_room(chat, lambda c: len(self._opening(c)) + len(heard), False)
        layout = self._opening(kept).extended(heard)
        limit = chat.settings.max_context  # a turn that outgrows it is refused when it ends
        layout = Layout(layout.slots[:limit], layout.kinds[:limit])
        yield from self._sync(layout, [self._turn_start(kept)])

    def reply(self, chat: Chat, text: str | None) -> Iterator[Event]:
        recording = self._listen()
        user = Message("user", (text or "").strip(), audio=recording.samples())
        if user.audio is not None:
            self._known[id(user.audio)] = user.audio, recording.slots(final=True)
        yield Transcript(user.text, final=True, audio=user.audio, language=self._model.language)
        if user.audio is None and not (user.text or chat.unprompted):
            yield End("finished", "no speech")
            return
        kept = yield from self._make_room(chat, lambda c: len(self._layout(c, user)), True)
        resumed = len(self._opening(kept)) + len(recording.slots(final=False))  # where a retraction returns
        layout = self._layout(kept, user)
        yield from self._sync(layout, [self._turn_start(kept), resumed])
        yield from self._answer(kept)

    def require_fit(self, chat: Chat, what: str) -> None:
        require_fit(chat, lambda c: len(self._layout(c)), what)

    def close(self) -> None:
        self._start()

    def _adapted(self, settings: Settings) -> Settings:
        """With the system prompt that the model is shown, and `max_new_tokens` in cache positions."""
        return settings

    def _spoken(self, message: Message, settings: Settings) -> Sequence[Slot]:
        """The slots of a reply that the model spoke; none if its text is all there is."""
        return ()

    def _answer(self, chat: Chat) -> Iterator[Event]:
        return decode_reply(self.context, self._model.template, self._model.stop_ids, chat)

    def _start(self) -> None:
        self.context: Context[Slot] = Context(self._model.cache())
        self._known: dict[int, tuple[Samples, list[Slot]]] = {}  # the slots of the history's audio, by its id
        self._rendered: tuple[Chat, Layout, int] | None = None
        self.begin_turn()

    def _listen(self) -> EncodedAudio:
        self._recording.add(self._gate.take())
        return self._recording

    def _make_room(
        self, chat: Chat, size: Callable[[Chat], int], answering: bool
    ) -> Generator[Event, None, Chat]:
        room = self._adapted(chat.settings).max_new_tokens
        roomy = replace(chat, settings=replace(chat.settings, max_new_tokens=room))
        kept = yield from make_room(roomy, size, answering)
        if not answering:
            wanted = {id(message.audio) for message in kept.history}
            self._known = {key: known for key, known in self._known.items() if key in wanted}
        return chat if kept.history == chat.history else replace(chat, history=kept.history)

    def _opening(self, chat: Chat) -> Layout:
        """All that comes before the audio of the open turn."""
        return self._render(chat)[0]

    def _turn_start(self, chat: Chat) -> int:
        """Where the history ends, or the system prompt if there is none."""
        return self._render(chat)[1]

    def _render(self, chat: Chat) -> tuple[Layout, int]:
        """Remembers the last result, since every packet of audio asks for it."""
        if not self._rendered or not _same_prompt(self._rendered[0], chat):
            opening = self._layout(chat)
            closed = self._layout(replace(chat, listening=False)) if chat.listening else opening
            self._rendered = chat, opening, len(closed) or len(opening)
        return self._rendered[1:]

    def _layout(self, chat: Chat, user: Message | None = None) -> Layout:
        def slots_of(message: Message) -> Sequence[Slot]:
            if message.role == "assistant":
                return self._spoken(message, chat.settings)
            return self._heard(message.audio) if message.role == "user" else ()

        shown = replace(chat, settings=self._adapted(chat.settings), language=self._model.language)
        return self._model.template.layout(shown, slots_of, user)

    def _heard(self, audio: Samples | None) -> list[Slot]:
        if audio is None:
            return []
        if id(audio) not in self._known:
            recording = EncodedAudio(self._model.encoder)
            recording.add(audio)
            self._known[id(audio)] = audio, recording.slots(final=True)
        return self._known[id(audio)][1]

    def _sync(self, layout: Layout, marks: Sequence[int]) -> Iterator[Event]:
        """Come to hold `layout`, and leave `marks` on the way for a cache that cannot be cropped."""
        context = self.context
        for stop in (*marks, len(layout)):
            if stop == len(layout) or context.shared(layout.slots) < stop:
                yield from context.sync(layout.slots[:stop], layout.kinds[:stop])
            if stop in marks and len(context) == stop:
                context.mark()


def _same_prompt(old: Chat, new: Chat) -> bool:
    """Messages are compared by identity, because their equality leaves audio and frames out."""
    shown = [(c.listening, c.instructions, c.settings.system, c.settings.mode) for c in (old, new)]
    return old.history is new.history and shown[0] == shown[1]
