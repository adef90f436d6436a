"""One utterance in progress: its text, its frames so far, and how it ends. This runs no model."""

from __future__ import annotations

from toolkit.events import End, Reason
from toolkit.models.moss.prompt import LEAD, Frame, Prompter, Row, defuse
from toolkit.models.moss.timing import WordTimer
from toolkit.text.tokenizer import TextDeltaTokenizer

MAX_PENDING = 256  # characters without a safe cut, after which the tokenizer makes one anyway


class MossUtterance:
    """Give it text, and a frame whenever it is `ready`."""

    def __init__(self, prompter: Prompter, max_frames: int, pace: float) -> None:
        self.text = ""
        self.ids: list[int] = []
        self.frames: list[Frame] = []  # audio only: an end frame or an invalid one is left out
        self.timer = WordTimer(pace)
        self.closed = False  # there is no more text
        self.stopped: Reason | None = None  # there are no more frames
        self._prompter, self._max_frames = prompter, max_frames
        self._tokenizer = TextDeltaTokenizer(prompter.tokenizer, max_pending=MAX_PENDING)

    def push(self, text: str) -> None:
        self.ids += self._tokenizer.push(defuse(text, self.text))
        self.text += text

    def close(self) -> None:
        if not self.closed:
            self.ids += self._tokenizer.flush()
            self.closed = True

    @property
    def ready(self) -> bool:
        """Whether the next frame can be made. Text that is only late is waited for."""
        has_text = self.closed or len(self.ids) >= LEAD + len(self.frames)
        return has_text and not self.stopped and bool(self.text.strip())

    @property
    def length(self) -> int:
        """How many rows come before the next frame."""
        return min(len(self.ids), LEAD) + len(self.frames)

    def rows(self, start: int = 0) -> list[Row]:
        """The rows that come before the next frame, from number `start`."""
        if self.frames and start == self.length - 1:
            return [self._prompter.step(self.ids, len(self.frames) - 1, self.frames[-1])]
        return self._prompter.reply(self.ids, self.frames)[start:]

    def accept(self, frame: Frame) -> bool:
        """Take the model's next frame. Returns whether it is audio."""
        layout = self._prompter.layout
        if max(frame) >= layout.audio_pad:
            self.stopped = "finished" if frame[0] == layout.audio_end and self.frames else "invalid"
            return False
        self.frames.append(frame)
        if len(self.frames) >= self._max_frames:
            self.stopped = "limit"
        return True

    def read(self) -> int:
        """How many characters of the text the model has been fed."""
        encoded = self._prompter.tokenizer(
            defuse(self.text), add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        unread = encoded["offset_mapping"][LEAD + len(self.frames) :]
        return int(unread[0][0]) if unread else len(self.text)

    def shortfall(self) -> End | None:
        """Why the speech stopped before the text did, if that is so, with the text left over."""
        if not self.stopped:
            return None
        read = self.read()
        if self.stopped == "finished":
            rest = self.text[read:].strip()
            return End("invalid", f"the voice ended early; unspoken: {rest}") if rest else None
        self.timer.advance(self.text, len(self.frames), self.closed)
        said = (w.text_end for w in self.timer.words if w.end <= len(self.frames) and w.text_end <= read)
        cause = f"reached {self._max_frames} frames" if self.stopped == "limit" else "gave an invalid code"
        return End(self.stopped, f"the voice {cause}; unspoken: {self.text[max(said, default=0) :].strip()}")
