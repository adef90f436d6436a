"""Replies of text, speech frames or both in turns, which stay in the cache."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from toolkit.events import End, Event, FrameArray, Frames, Text, Token
from toolkit.generation.chat import Chat, Settings
from toolkit.generation.message import Message
from toolkit.generation.sampling import Logits, Sampler
from toolkit.models.audio_chat.dialogue import AudioDialogue, AudioModel
from toolkit.models.audio_chat.recording import Slot
from toolkit.models.lfm3.network import FrameSampler, Network
from toolkit.text.detokenizer import TextDeltaDecoder

INTERLEAVE = "Respond with interleaved text and audio."  # the instruction that the model was trained on
FRAMES_PER_TOKEN = 5  # allowed for each of `max_new_tokens`: 400 ms, which covers slow speech


class Lfm3Dialogue(AudioDialogue):
    """In `both` mode blocks of text and frames alternate until one ends; the other then runs on."""

    def __init__(self, model: AudioModel, network: Network) -> None:
        super().__init__(model)
        self._network, self._config = network, network.config

    def logits(self) -> Logits:
        return self._network.text_logits(self.context.logits())

    def _adapted(self, settings: Settings) -> Settings:
        system, tokens = settings.system, settings.max_new_tokens
        if settings.mode == "both" and INTERLEAVE not in system:
            system = f"{INTERLEAVE} {system}".strip()
        positions = {"text": 1, "speech": FRAMES_PER_TOKEN, "both": 1 + FRAMES_PER_TOKEN}[settings.mode]
        return replace(settings, system=system, max_new_tokens=positions * tokens)

    def _spoken(self, message: Message, settings: Settings) -> Sequence[Slot]:
        """As `_answer` lays a reply out. One that was cut short gets its missing end marks."""
        if message.frames is None or not self._own(message.frames):
            return ()
        config, template = self._config, self._model.template
        frames: list[Slot] = [*map(tuple, message.frames.tolist()), self._network.end_frame]
        if settings.mode == "speech" and not message.text:
            return [config.audio_start_token_id, *frames]
        text = [*template.encode(message.text), config.text_end_token_id]
        slots: list[Slot] = [config.mixed_start_token_id]
        while frames:
            block, text = text[: config.interleaved_n_text], text[config.interleaved_n_text :]
            count = config.interleaved_n_audio if text else len(frames)
            slots += [*block, *frames[:count]]
            frames = frames[count:]
        return slots + text[:-1]

    def _own(self, frames: FrameArray) -> bool:
        """False for the frames of a conversation that another model saved, of which the text is used."""
        shaped = frames.shape[1:] == (self._config.num_codebooks,) and frames.dtype.kind in "iu"
        return shaped and bool(((frames >= 0) & (frames < self._config.audio_eos_code)).all())

    def _answer(self, chat: Chat) -> Iterator[Event]:
        decoder = TextDeltaDecoder(self._model.template.tokenizer, skip_special_tokens=True)
        for event in self._steps(chat):
            if isinstance(event, End) and (text := decoder.flush()):
                yield Text(text)
            yield event
            if isinstance(event, Token) and (text := decoder.push([event.id])):
                yield Text(text)

    def _steps(self, chat: Chat) -> Iterator[Event]:
        """`Token` and `Frames`, each before it enters the cache, then `End`."""
        settings, config, context = chat.settings, self._config, self.context
        words = Sampler(settings.sampling, stream=len(chat.history))
        sounds = FrameSampler(self._network, settings.sampling.seed, len(chat.history))
        writing, speaking = settings.mode != "speech", settings.mode != "text"
        tokens, frames = settings.max_new_tokens, settings.max_new_tokens * FRAMES_PER_TOKEN
        if speaking:
            context.append(
                [config.mixed_start_token_id if writing else config.audio_start_token_id], "assistant"
            )
        room = settings.max_context - len(context) - len(self._model.template.closing) - 2 * speaking
        end, period = End("finished"), config.interleaved_n_text + config.interleaved_n_audio
        for step in range(room):
            slot: Slot
            if speaking and (not writing or step % period >= config.interleaved_n_text):
                slot = sounds.sample(context.logits()) if frames else self._network.end_frame
                end, frames = end if frames else End("limit", "max_new_tokens"), frames - 1
                if speaking := slot != self._network.end_frame:
                    yield Frames(np.array([slot]))
            else:  # at the limit the text is closed, and the speech may catch up with it
                slot = words.sample(self._allowed(self.logits())) if tokens else config.text_end_token_id
                end, tokens = end if tokens else End("limit", "max_new_tokens"), tokens - 1
                if writing := slot != config.text_end_token_id:
                    if slot in self._model.stop_ids:
                        break
                    yield Token(slot, len(context))
            if not (writing or speaking):
                break
            context.append([slot], "speech" if isinstance(slot, tuple) else "assistant")
        else:
            end = End("limit", "max_context")
        yield end

    def _allowed(self, logits: Logits) -> Logits:
        """Placeholders have nothing behind them, and the mode is the user's to choose."""
        names = ("audio", "audio_out", "image", "video", "audio_start", "mixed_start")
        ids = [getattr(self._config, f"{name}_token_id", None) for name in names]
        logits[[id_ for id_ in ids if id_ is not None]] = -np.inf
        return logits
