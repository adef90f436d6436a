"""One conversation's speech, with the backbone's cache kept from turn to turn."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor
from transformers import DynamicCache

from toolkit.errors import StateError
from toolkit.events import Event, Frames, Notice, Word
from toolkit.generation.chat import Chat, Settings
from toolkit.generation.context import Context
from toolkit.generation.message import Message
from toolkit.models.llm.torch_cache import TorchCache
from toolkit.models.moss.model import MossFrameSampler
from toolkit.models.moss.prompt import Frame, Row, defuse
from toolkit.models.moss.synthesis import Synthesis
from toolkit.models.moss.take import MossUtterance
from toolkit.models.moss.timing import WordTimer

MEASURED_FRAMES = 25  # an utterance this long shows the speaker's pace


@dataclass(frozen=True)
class _Exchange:
    """An earlier turn, as it was spoken."""

    asked: tuple[str, int]  # identifies the user's message
    user: list[Row]
    text: str
    ids: Sequence[int]
    frames: Sequence[Frame]
    words: Sequence[Word]


class MossSynthesisStream:
    """The cache holds the voice, and those turns of the history that this speaker spoke.

    Each utterance renders them afresh and keeps the rows that are already cached, so a turn that was
    taken back or cut short costs a rewind.
    """

    def __init__(self, voice: Synthesis) -> None:
        self._voice, self._pace = voice, voice.usual_pace
        self.context: Context[Row] = Context(TorchCache(voice.model.language_model.config, self._forward))
        self._earlier: list[_Exchange] = []
        self._user_rows: list[Row] | None = None
        self.begin(Chat(Settings()))

    def begin(self, chat: Chat) -> None:
        if self._user_rows is not None and (take := self._take).frames:
            spoken = take.text, take.ids, take.frames, take.timer.words
            self._earlier.append(_Exchange(_identity(self._user), self._user_rows, *spoken))
        self._earlier = list(self._surviving(chat.history))
        self._user: Message = _asking(chat.history)
        self._user_rows = None
        self._prompt: list[tuple[Row, str]] | None = None
        self._take: MossUtterance = MossUtterance(self._voice.prompter, self._voice.max_frames, self._pace)
        self._synced = self._evicted = self._settled = False
        samplers = self._voice.samplers(chat.settings.sampling.seed, len(chat.history) // 2)
        self._sampler = MossFrameSampler(self._voice.model, [samplers])

    def push(self, text: str) -> None:
        if self._take.closed:
            raise StateError("this utterance has ended; begin another")
        self._take.push(text)

    def frames(self, final: bool) -> Iterator[Event]:
        take = self._take
        if final:
            take.close()
        if take.text and not self._synced:  # this need not wait for the lead
            yield from self._prefill()
        while take.ready:
            yield from self._step(take)
        end = take.shortfall()
        if take.stopped == "finished" and (end or take.closed) and not self._settled:
            yield self._settle(take)
        if end:
            yield end

    def _step(self, take: MossUtterance) -> Iterator[Event]:
        if rows := take.rows(len(self.context) - len(self._prompt or ())):
            self.context.append(rows, "assistant")
            if self._voice.cache_events:
                yield self.context.change("append", len(rows))
        [frame] = self._sampler.sample(self.context.logits()[None])
        if take.accept(frame):
            words = take.timer.advance(take.text, len(take.frames), take.closed)
            yield Frames(np.array([frame]), _relative(words, len(take.frames) - 1))

    def _settle(self, take: MossUtterance) -> Frames:
        """The length of the speech is now known, so correct the times of all its words."""
        self._settled, count = True, len(take.frames)
        take.timer = WordTimer.fitted(take.text[: take.read()], count)
        if count >= MEASURED_FRAMES:
            self._pace = take.timer.pace
        nothing = np.zeros((0, self._voice.model.layout.codebooks), np.int64)
        return Frames(nothing, _relative(take.timer.words, count))

    def _prefill(self) -> Iterator[Event]:
        if self._user_rows is None:
            self._user_rows, notice = self._hear(self._user)
            if notice:
                yield Notice(notice)
        if self._prompt is None:
            self._evicted = self._make_room(self._user_rows)
            self._prompt = self._render(self._user_rows)
        rows, kinds = zip(*self._prompt, strict=True)
        for change in self.context.sync(rows, kinds, "evict" if self._evicted else "rewind"):
            if self._voice.cache_events:
                yield change
        self._synced = True

    def _hear(self, user: Message) -> tuple[list[Row], str]:
        """The rows of the user's message, and a notice if some of it does not fit."""
        voice, audio = self._voice, user.audio
        written = voice.prompter.user(user.text, ())
        if len(written) > voice.room:
            return [], "the user's message is too long for the voice's context, so the voice did not see it"
        if audio is None:
            return written, ""
        if len(audio) / voice.user_rate * voice.frame_rate <= voice.room:
            rows = voice.prompter.user(user.text, voice.encode(audio, voice.user_rate))
            if len(rows) <= voice.room:
                return rows, ""
        return (
            written,
            "the user's speech is too long for the voice's context, so the voice saw only its text",
        )

    def _make_room(self, user: list[Row]) -> bool:
        """Evict turns if need be. All that stays is computed again, so half the room is freed at once."""
        prompter, room = self._voice.prompter, self._voice.room
        header = len(prompter.assistant(first=False))
        sizes = [
            len(turn.user) + header + len(prompter.reply(turn.ids, turn.frames)) for turn in self._earlier
        ]
        if sum(sizes) + len(user) <= room:
            return False
        while sizes and sum(sizes) + len(user) > room // 2:
            del sizes[0], self._earlier[0]
        return True

    def _render(self, user: list[Row]) -> list[tuple[Row, str]]:
        prompter = self._voice.prompter
        turns = [(turn.user, prompter.reply(turn.ids, turn.frames)) for turn in self._earlier]
        blocks = [(self._voice.opening, "system")]
        for index, (asked, reply) in enumerate([*turns, (user, [])]):
            header = prompter.assistant(first=not index and not asked)
            blocks += [(asked, "user"), (header, "template"), (reply, "assistant")]
        return [(row, kind) for rows, kind in blocks for row in rows]

    def _surviving(self, history: Sequence[Message]) -> Iterator[_Exchange]:
        """The earlier turns that are still in `history`, each cut down to the words that were heard."""
        left = self._earlier
        for place, reply in enumerate(history):
            if reply.role != "assistant" or not left:
                continue
            user = _asking(history[:place])
            asked, spoken = _identity(user), self._voice.spoken_form.following(user.language).say(reply.text)
            for index, turn in enumerate(left):
                as_written = reply.text.startswith(turn.text) or turn.text.startswith(reply.text)
                said = reply.text if as_written else spoken
                if turn.asked == asked and said.strip() and said.startswith(turn.text):
                    yield turn
                elif turn.asked == asked and turn.text.startswith(said):
                    yield from self._cut(turn, said)
                else:
                    continue
                left = left[index + 1 :]
                break

    def _cut(self, turn: _Exchange, heard: str) -> Iterator[_Exchange]:
        """The turn as if `heard` had been all of its text, unless that leaves no speech."""
        words = [word for word in turn.words if word.text_end <= len(heard)]
        if words and words[-1].end:
            ids = self._voice.prompter.encode(defuse(heard))
            yield replace(turn, text=heard, ids=ids, frames=turn.frames[: words[-1].end], words=words)

    def _forward(self, rows: Sequence[Row], cache: DynamicCache, keep: int) -> Tensor:
        """The context's "logits" are the hidden states from which frames are drawn."""
        hidden: Tensor = self._voice.model([rows], cache)
        return hidden[0, -keep:]


def _asking(history: Sequence[Message]) -> Message:
    """The user's message that a reply after `history` answers. A greeting has none."""
    return history[-1] if history and history[-1].role == "user" else Message("user", "")


def _identity(user: Message) -> tuple[str, int]:
    return user.text, 0 if user.audio is None else zlib.crc32(np.ascontiguousarray(user.audio).data)


def _relative(words: Sequence[Word], first: int) -> tuple[Word, ...]:
    return tuple(Word(word.text_end, word.start - first, word.end - first) for word in words)
