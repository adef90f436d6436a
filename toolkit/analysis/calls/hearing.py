"""From a recording to a `RecordedCall`."""

from __future__ import annotations

import logging
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from toolkit import languages
from toolkit.analysis.calls.bleed import separate
from toolkit.analysis.calls.call import RecordedCall
from toolkit.analysis.calls.floor import TalkSpurt, utterances
from toolkit.analysis.calls.labels import read_labels
from toolkit.analysis.calls.options import CallOptions
from toolkit.analysis.calls.sides import CallAudio
from toolkit.analysis.calls.speech import CONTEXT, RATE
from toolkit.analysis.manifest.clip import Clip
from toolkit.errors import InputError, require
from toolkit.events import Transcript
from toolkit.io.output import one_line
from toolkit.models.options import EngineOptions
from toolkit.parts.hearing import StreamingRecogniser

MARGIN = 0.15  # seconds around an utterance that the recogniser hears
log = logging.getLogger(__name__)


@dataclass
class CallListener:
    """It loads the recogniser, if there is one, for its first call."""

    options: CallOptions

    def __call__(self, clip: Clip) -> RecordedCall | InputError:
        """A recording that cannot be used gives the reason, so that the others go on."""
        try:
            return self.hear(clip)
        except InputError as error:
            return error

    def hear(self, clip: Clip) -> RecordedCall:
        require(clip.path, f"{one_line(clip.name)} has no audio.")
        require(not clip.offset, f"{one_line(clip.name)} has an offset, and only whole files are analysed.")
        assert clip.path
        channel = clip.channel if self.options.channel is None else self.options.channel
        audio = CallAudio(clip.path, channel or 0, clip.agent)
        speech = audio.speech()
        labels = read_labels(self.options.corrected, clip.name) if self.options.corrected else None
        call = RecordedCall(clip.name, audio, speech.seconds, *utterances(*(labels or speech.sides)))
        return self._transcribed(call) if self.options.asr else call

    @cached_property
    def recogniser(self) -> StreamingRecogniser:
        from toolkit.models.asr.loading import load

        return load(self.options.asr, EngineOptions(language=self.options.language))

    def _transcribed(self, call: RecordedCall) -> RecordedCall:
        sides: list[list[TalkSpurt]] = [[], []]
        spoken = Counter[str]()
        for side, said in enumerate((call.user, call.agent)):
            for count, utterance in enumerate(said, 1):
                heard = self._words(call.audio, side, utterance)
                sides[side].append(replace(utterance, words=heard.text, confidence=heard.confidence))
                spoken[heard.language] += len(heard.text)
                if not count % 50:
                    log.info(
                        "%s: %d of %d utterances of one side read", one_line(call.name), count, len(said)
                    )
        known = (languages.find(code) for code, _ in spoken.most_common())
        return replace(
            call, user=sides[0], agent=sides[1], language=next(filter(None, known), languages.language("en"))
        )

    def _words(self, audio: CallAudio, side: int, utterance: TalkSpurt) -> Transcript:
        """The bleed is measured afresh, on the seconds around it."""
        origin = max(0.0, utterance.start - CONTEXT)
        own, _ = separate(audio.read(origin, utterance.end + CONTEXT))
        start, end = (
            max(0, round((time - origin) * RATE))
            for time in (utterance.start - MARGIN, utterance.end + MARGIN)
        )
        transcriber = self.recogniser.transcriber()
        transcriber.hear(own[side, start:end])
        *_, final = transcriber.final()
        assert isinstance(final, Transcript)
        return final
