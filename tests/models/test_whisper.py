import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from tests.fakes import RATE, LoudnessDetector, of_kind, silence, tone
from toolkit import load_audio
from toolkit.analysis.quality import word_error
from toolkit.models.asr import loading as recognisers
from toolkit.models.options import EngineOptions
from toolkit.parts.segments import Segmenter

NAME = "openai/whisper-tiny"
SENTENCE = "The weather will be cold and windy tomorrow morning."


@pytest.fixture(scope="module")
def whisper():
    return recognisers.load(NAME)


def finish(steps):
    """A generator's value, and how many steps it took."""
    for count in range(10_000):
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value, count
    raise AssertionError("it never ended")


@pytest.mark.parametrize("backend", ["int8", "torch"])
def test_the_full_window_equals_transformers(speak, backend):
    speech, processor = speak(SENTENCE), WhisperProcessor.from_pretrained(NAME)
    features = processor(speech, sampling_rate=RATE, return_tensors="pt").input_features
    with torch.no_grad():
        ids = WhisperForConditionalGeneration.from_pretrained(NAME).generate(features, language="en")[0]
    recogniser = recognisers.load(
        NAME, EngineOptions(backend=backend, device="cpu", full_window=True)
    ).recogniser
    np.testing.assert_allclose(recogniser.encoder.log_mel(speech, 3000), features[0], atol=2e-4)
    assert finish(recogniser.read(speech))[0].text == processor.decode(ids, skip_special_tokens=True).strip()


def test_a_draft_saves_passes_and_changes_nothing(whisper, speak):
    speech = speak(SENTENCE)
    plain, passes = finish(whisper.recogniser.read(speech))
    assert plain.text == SENTENCE
    for draft in (plain.draft, plain.draft[:5], (*plain.draft[:2], 999, *plain.draft[3:])):
        drafted, fewer = finish(whisper.recogniser.read(speech, draft))
        assert drafted == plain and fewer <= passes - 5
    assert finish(whisper.recogniser.read(speech, [500] * 30))[0] == plain


def scripted(whisper, monkeypatch, choose):
    """Whisper on silence, with `choose(position, banned)` in place of its logits."""
    monkeypatch.setattr(whisper.recogniser.vocabulary, "choose", lambda _, at, banned: choose(at, banned))
    return lambda seconds: finish(whisper.recogniser.read(silence(seconds)))[0]


def test_a_loop_is_cut_back(whisper, monkeypatch):
    assert scripted(whisper, monkeypatch, lambda at, _: [500, 600][at % 2])(2).draft == (500, 600)


def test_decoding_goes_on_after_a_drawn_out_sound(whisper, monkeypatch):
    end, m = whisper.recogniser.vocabulary.end, 76
    read = scripted(whisper, monkeypatch, lambda at, banned: [m, 700, end][at] if (1, m) in banned else m)
    assert read(2).draft == (m, 700)


@pytest.mark.parametrize("times", [4, 6])
def test_speech_that_really_repeats_is_kept(whisper, speak, times):
    once = np.concatenate([speak("We will never give it up."), silence(0.1)])
    assert whisper.transcribe(np.tile(once, times)).count("never give it up") == times


@pytest.mark.parametrize("words", ["আজ বিকেলে আমরা সবাই নদীর ধারে বেড়াতে যাব", "ఈ రోజు సాయంత్రం మేము నది దగ్గరకు వెళ్తాము"])
def test_the_cap_on_tokens_fits_the_script(whisper, monkeypatch, words):
    vocabulary = whisper.recogniser.vocabulary
    ids = [*vocabulary._tokenizer.encode(words, add_special_tokens=False).ids, vocabulary.end]
    assert len(ids) > 25 * 2.5
    assert scripted(whisper, monkeypatch, lambda at, _: ids[at])(2.5).text == words


def final(transcriber, samples):
    transcriber.hear(samples)
    return list(transcriber.final())[-1]


def test_a_whole_sentence_is_more_closed_than_the_start_of_one(whisper, speak):
    speech = speak(SENTENCE)
    whole, start = (final(whisper.transcriber(), audio) for audio in (speech, speech[: len(speech) // 4]))
    assert start.closed < 0.9 < whole.closed <= 1 and 0.5 < whole.confidence <= 1


def test_auto_follows_the_speaker_but_not_on_one_word(speak, data):
    turns = recognisers.load(NAME, EngineOptions(language="auto")).turns()
    german = load_audio(data / "languages/fleurs-de-000.ogg")
    heard = [final(turns(), audio) for audio in (german, speak("Okay."), speak(SENTENCE))]
    assert [turn.language for turn in heard] == ["de", "de", "en"]
    assert "Insel" in heard[0].text and heard[2].text == SENTENCE


def test_partials_grow_as_audio_arrives(whisper, speak):
    transcriber, partials = whisper.transcriber(), []
    for piece in np.array_split(np.concatenate([speak(SENTENCE), silence(0.3)]), 40):
        transcriber.hear(piece)
        partials += of_kind(transcriber.partial(), "transcript")
    assert len({partial.text for partial in partials}) >= 4
    assert [(event.kind, event.text) for event in transcriber.final()] == [
        ("transcript", SENTENCE)
    ]  # no new pass


def test_seventy_seconds_are_transcribed_whole(whisper, speak):
    things = ["apple", "garden", "window", "pencil", "river", "doctor", "mountain", "kitchen", "yellow car"]
    sentences = [f"Yesterday we talked about the {thing} for a while." for thing in things] * 3
    speech = np.concatenate([speak(sentence) for sentence in sentences])
    assert len(speech) > 70 * RATE
    assert word_error([" ".join(sentences)], [whisper.transcribe(speech)]).rate < 0.08


def test_real_speech_is_understood(whisper, data):
    rows = [json.loads(line) for line in (data / "speech/manifest.jsonl").read_text().splitlines()]
    heard = [whisper.transcribe(load_audio(data / "speech" / row["audio"])) for row in rows]
    assert all(heard) and word_error([row["text"] for row in rows], heard).rate < 0.2


def segments(pieces):
    segmenter = Segmenter(LoudnessDetector())
    for piece in pieces:
        segmenter.push(piece)
    return [*segmenter.closed, *filter(None, [segmenter.open()])]


@settings(max_examples=20)
@given(st.lists(st.tuples(st.floats(0.2, 40), st.floats(0, 3)), min_size=1, max_size=4), st.integers(1, 50))
def test_segments_hold_all_speech_once_for_any_split(bursts, pieces):
    audio = np.concatenate([part for sound, pause in bursts for part in (tone(sound), silence(pause))])
    found = segments([audio])
    assert segments(np.array_split(audio, pieces)) == found
    assert all(
        len(s.samples) <= 30 * RATE and np.array_equal(s.samples, audio[s.start : s.end]) for s in found
    )
    assert sum(np.count_nonzero(s.samples) for s in found) == pytest.approx(
        np.count_nonzero(audio), abs=512 * len(found)
    )
