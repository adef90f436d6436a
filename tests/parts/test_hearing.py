"""The adapter that makes a plain recogniser stream."""

from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fakes import RATE, LoudnessDetector, of_kind, silence, tone
from toolkit.errors import InputError, ModelError
from toolkit.events import Step
from toolkit.parts.hearing import Hypothesis, StreamingRecogniser, follow_language


class Counter:
    """Says a number for each half second of sound. It also scribbles on its input."""

    def __init__(self, rate=RATE):
        self.rate = rate

    def transcribe(self, samples):
        assert samples.dtype == np.float32 and samples.ndim == 1
        halves = round(2 * np.square(samples).sum() / np.square(tone(1)).mean() / self.rate)
        samples[:] = 0
        return " ".join(map(str, range(halves)))


def hearing(transcribe):
    return StreamingRecogniser(
        SimpleNamespace(rate=RATE, transcribe=transcribe), LoudnessDetector, info={"asr": "mine:Ears"}
    )


def stream(ears, audio, pieces):
    transcriber, events = ears.transcriber(), []
    for piece in np.array_split(audio, pieces):
        transcriber.hear(piece)
        events += transcriber.partial()
    return transcriber, events


@settings(max_examples=15)
@given(st.sampled_from([8_000, 16_000, 44_100]), st.integers(1, 60))
def test_any_rate_and_any_split_give_the_offline_words(rate, pieces):
    ears = StreamingRecogniser(Counter(rate), LoudnessDetector)
    audio = np.concatenate([silence(1), tone(2), silence(2.5), tone(1), silence(0.2)])
    (final,) = (event for event in stream(ears, audio, pieces)[0].final() if event.final)
    assert final.text == ears.transcribe(audio) == "0 1 2 3 0 1"
    assert (final.language, final.closed) == ("en", None) and final.audio.any()


def test_words_become_stable_while_the_user_speaks():
    transcriber, events = stream(StreamingRecogniser(Counter(), LoudnessDetector), tone(3), 30)
    assert len({event.text for event in events}) >= 3
    assert transcriber.stable == events[-1].text.rpartition(" ")[0]


class Stopping:
    """Writes a word for each second of sound, but none after a pause if it `stops`."""

    rate, transcribe = RATE, str

    def __init__(self, stops, complete, confidence):
        self.stops, self.complete, self.confidence, self.passes = stops, complete, confidence, 0

    def read(self, samples, draft, spoken):
        yield Step("encoder")
        self.passes += 1
        loud = np.flatnonzero(samples)
        before = np.split(loud, np.flatnonzero(np.diff(loud) > RATE // 4) + 1)[0] if self.stops else loud
        text = " ".join(["word"] * round(len(before) / RATE))
        return Hypothesis(text, confidence=self.confidence, complete=self.complete)


@pytest.mark.parametrize(
    ("stops", "complete", "confidence", "words", "passes"),
    [(True, 0.4, 0.6, 5, 5), (False, 0.4, 0.6, 5, 5), (False, 0.95, 0.6, 5, 1), (True, 0.4, 0.1, 2, 5)],
    ids=["it stopped", "it only doubted", "it was sure", "the rest is a noise"],
)
def test_words_after_a_pause_are_not_lost(stops, complete, confidence, words, passes):
    part = Stopping(stops, complete, confidence)
    audio = np.concatenate([tone(2), silence(0.6), tone(1), silence(0.6), tone(2), silence(0.5)])
    assert len(StreamingRecogniser(part, LoudnessDetector).transcribe(audio).split()) == words
    assert part.passes == passes


class Lingering(LoudnessDetector):
    """Like Silero, it is still half sure of a faint sound."""

    def push(self, samples):
        peaks = np.abs(samples).reshape(-1, self.hop).max(1)
        return [1.0 if peak > 0.1 else 0.6 if peak > 0 else 0.0 for peak in peaks]


class Stepper:
    """Takes four steps to say how many frames it was given."""

    rate, transcribe = RATE, str

    def __init__(self):
        self.steps = []

    def read(self, samples, draft, spoken):
        for _ in range(4):
            self.steps.append(len(samples) // 512)
            yield Step("encoder")
        return Hypothesis(f"{len(samples) // 512} frames")


def frames(count, level=1.0):
    return np.full(512 * count, level, np.float32)


@pytest.mark.parametrize("taken", [1, 3, 9])
def test_the_final_transcript_takes_over_the_pass_that_began_as_the_voice_faded(taken):
    part = Stepper()
    transcriber = StreamingRecogniser(part, Lingering).transcriber()
    transcriber.hear(np.concatenate([frames(10), frames(1, 0.01)]))
    list(islice(transcriber.partial(), taken))
    transcriber.hear(np.concatenate([frames(2, 0.01), frames(1, 0)]))
    assert list(transcriber.final())[-1].text == "11 frames"
    assert part.steps == [11] * 4


@pytest.mark.parametrize(("after", "heard"), [(frames(5), 17), (frames(8, 0.01), 19)])
def test_speech_after_a_fade_is_heard_even_if_it_stays_faint(after, heard):
    audio = np.concatenate([frames(10), frames(1, 0.01), after, frames(3, 0)])
    ears = StreamingRecogniser(Stepper(), Lingering)
    assert list(stream(ears, audio, 40)[0].final())[-1].text == ears.transcribe(audio) == f"{heard} frames"


@pytest.mark.parametrize(("quiet", "heard"), [(8, 11), (9, 19), (30, 19), (90, 19)])
def test_a_silence_that_lasts_is_heard_up_to_a_limit(quiet, heard):
    audio = np.concatenate([frames(10), frames(quiet, 0)])
    ears = StreamingRecogniser(Stepper(), Lingering)
    assert list(stream(ears, audio, 7)[0].final())[-1].text == ears.transcribe(audio) == f"{heard} frames"


def test_a_pass_gives_way_where_the_voice_fades_but_not_for_ever():
    part = Stepper()
    transcriber = StreamingRecogniser(part, Lingering).transcriber()
    transcriber.hear(frames(40))
    for _ in transcriber.partial():
        transcriber.hear(np.concatenate([frames(1), frames(1, 0.01)]))
    assert part.steps == [40, 42, 44, 44, 44, 44]
    assert transcriber.stable == "44"


def test_silence_never_reaches_the_recogniser():
    assert hearing(lambda _: 1 / 0).transcribe(silence(3)) == ""


@pytest.mark.parametrize(
    "result",
    [" Hi\nthere ", b"Hi there", ["Hi there"], {"text": "Hi there"}, SimpleNamespace(text="Hi there")],
)
def test_words_in_another_wrapping_are_taken(result):
    assert hearing(lambda _: result).transcribe(tone(1)) == "Hi there"


@pytest.mark.parametrize(
    "result", [None, 7, float("nan"), np.arange(3), ["one", "two"], {}, b"\xff", "\ud800"]
)
def test_anything_else_is_an_error_that_names_the_part(result):
    with pytest.raises(ModelError, match="the recogniser mine:Ears failed"):
        hearing(lambda _: result).transcribe(tone(1))


def test_a_part_that_raises_is_reported_once_and_then_ends_the_turn():
    transcriber, events = stream(hearing(lambda _: 1 / 0), tone(3), 30)
    assert len(events) == len(of_kind(events, "notice")) == 1
    with pytest.raises(ModelError, match="mine:Ears failed: ZeroDivisionError"):
        list(transcriber.final())


@pytest.mark.parametrize(
    ("part", "lack"),
    [(SimpleNamespace(rate=RATE), "transcribe"), (Counter(None), "rate"), (Counter(16), "rate")],
)
def test_an_object_that_is_no_recogniser_is_refused(part, lack):
    with pytest.raises(InputError, match=f"needs a.*{lack}"):
        StreamingRecogniser(part, LoudnessDetector)


def test_only_a_long_and_sure_segment_changes_the_language():
    sure, unsure = {"de": 0.9, "en": 0.1, "nl": 0.0}, {"de": 0.4, "en": 0.3, "nl": 0.3}
    assert follow_language(sure, 4, "en") == follow_language(sure, 1, "") == "de"
    assert follow_language(sure, 1, "en") == follow_language(unsure, 4, "en") == "en"
