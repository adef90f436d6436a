import json
import shutil
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from transformers import AutoTokenizer

from toolkit import Chunking, StreamingSession, TextStreamBridge, load_engine
from toolkit import events as ev
from toolkit.analysis.fidelity import snr
from toolkit.errors import InputError, ModelError
from toolkit.generation.chat import Settings
from toolkit.generation.sampling import Sampling
from toolkit.models.moshi import tiny
from toolkit.models.moshi.engine import load
from toolkit.models.moshi.monologue import Monologue
from toolkit.models.moshi.options import MoshiOptions
from toolkit.streams.audio import resample

RATE = 24_000
PHRASE = "These are random weights, so I only make noise."


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def codes(events):
    return [event.frames[0].tolist() for event in only(ev.Frames, events)]


def text(events):
    return "".join(event.text for event in only(ev.Text, events))


def samples(events):
    return np.concatenate([event.samples for event in only(ev.Audio, events)])


def test_one_step_for_each_whole_frame_and_its_audio_at_once(moshi, sound):
    session, halves = StreamingSession(moshi), sound(8).reshape(16, -1)
    made = [sum(len(e.samples) for e in only(ev.Audio, session.feed_audio(half, RATE))) for half in halves]
    assert made == [0, 0] + [0, 1920] * 7
    assert session.length == 8


def test_connections_share_nothing_and_the_split_does_not_matter(moshi, sound):
    expected = codes(StreamingSession(moshi).feed_audio(sound(10), RATE))
    first, second, ours, theirs = StreamingSession(moshi), StreamingSession(moshi), [], []
    for mine, other in zip(np.array_split(sound(10), 13), np.array_split(sound(10, seed=1), 13), strict=True):
        ours += first.feed_audio(mine, RATE)
        theirs += second.feed_audio(other, RATE)
    assert codes(ours) == expected != codes(theirs)
    first.reset()
    assert codes(first.feed_audio(sound(10), RATE)) == expected
    reseeded = StreamingSession(moshi, Settings(sampling=Sampling(seed=1)))
    assert codes(reseeded.feed_audio(sound(10), RATE)) != expected


def test_text_and_audio_have_their_own_samplers():
    options, logits = MoshiOptions(), np.zeros(100)
    (_, audio), (busy, same) = options.samplers(Sampling()), options.samplers(Sampling(temperature=2))
    assert busy.options.temperature == 2
    assert [audio.sample(logits) for _ in range(9)] == [
        (busy.sample(logits), same.sample(logits))[1] for _ in range(9)
    ]


def test_it_takes_turns_past_its_window_in_bounded_memory(moshi, sound):
    session = StreamingSession(moshi)
    events = [e for piece in np.split(sound(120), [38 * 1920]) for e in session.feed_audio(piece, RATE)]
    assert [end.reason for end in only(ev.End, events)] == ["finished"] * 3
    assert text(events) == PHRASE * 3
    assert [message.text for message in session.history] == ["", PHRASE]
    assert sum(event.messages for event in only(ev.Forgotten, events)) == 4
    changes = only(ev.CacheChange, events)
    assert sum(c.tokens * (1 if c.action == "append" else -1) for c in changes) == session.length == 30
    assert changes[29].bytes == changes[-1].bytes == 30 * changes[0].bytes > 0
    whole = moshi.codec.model.decode(torch.tensor(codes(events), device=moshi.codec.model.device).T[None])
    np.testing.assert_allclose(samples(events), whole.audio_values[0, 0].cpu(), atol=1e-5)  # across turns too


def test_generate_hears_silence_until_the_reply_is_over(moshi, sound):
    session = StreamingSession(moshi)
    early = session.feed_audio(sound(3)[:-700], RATE)
    events = list(session.generate())
    assert text(events) == PHRASE == session.history[-1].text
    assert events[-1].reason == "finished"
    assert len(samples(early + events)) == (4 + 12 + 20) * 1920 and 0.05 < np.abs(samples(events)).max() < 1
    session.interrupt(8 * 1920)  # the first word is in frame 4
    assert session.history[-1].text == "These are random"
    assert text(session.generate()) == PHRASE


def test_generate_has_limits(moshi, moshi_options):
    events = list(StreamingSession(moshi, Settings(max_new_tokens=2)).generate())
    assert (text(events), events[-1].reason) == ("These are", "limit")
    hasty = load(replace(moshi_options, warm=False, part_options={"model.patience": 0.2}))
    events = list(StreamingSession(hasty).generate())
    assert (text(events), events[-1].detail) == ("", "Moshi stayed quiet")


def test_text_cannot_be_given_to_it(moshi):
    with pytest.raises(InputError, match="only listens"):
        list(StreamingSession(moshi).generate("Hello"))
    with pytest.raises(InputError, match="no voice"):
        TextStreamBridge(moshi)


def test_nothing_is_lost_when_the_caller_stops_pulling(moshi, sound):
    expected = StreamingSession(moshi).feed_audio(sound(10), RATE)
    session, events = StreamingSession(moshi, eager=False), []
    session.feed_audio(sound(10), RATE)
    while event := next(session.prefill(), None):
        events.append(event)
    assert (text(events), codes(events)) == (text(expected), codes(expected))
    np.testing.assert_array_equal(samples(events), samples(expected))


@pytest.mark.parametrize("where", ["encoder", "decoder.model.layers.1"])
def test_a_step_that_was_interrupted_is_run_again(moshi, sound, where, monkeypatch):
    def stop(*_, **__):
        raise KeyboardInterrupt

    audio, session = sound(36), StreamingSession(moshi)
    events = session.feed_audio(audio[: 32 * 1920], RATE)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        if where == "encoder":
            patch.setattr(moshi.codec.quantiser, "encode", stop)
        else:
            patch.setattr(moshi.dialogue.__self__.model.get_submodule(where), "forward", stop)
        session.feed_audio(audio[32 * 1920 :], RATE)
    assert codes([*events, *session.prefill()]) == codes(StreamingSession(moshi).feed_audio(audio, RATE))


def test_a_slow_model_shows_its_lag_and_then_drops_audio(moshi_options, sound):
    engine = load(replace(moshi_options, warm=False, part_options={"model.max_lag": 1}))
    session, events = StreamingSession(engine, eager=False), []
    steps = session.prefill()  # which never ends, as three frames come for each that is heard
    for packet in sound(24).reshape(8, -1):
        session.feed_audio(packet, RATE)
        events += takewhile(lambda event: not isinstance(event, ev.CacheChange), steps)
        assert session.dialogue.backlog.lag < 1.2
    behind, dropped = (notice.message for notice in only(ev.Notice, events))
    assert "s behind" in behind and "1.1 s of your audio were dropped" in dropped


def test_characters_that_span_tokens_come_out_whole(moshi_options):
    monologue = Monologue(AutoTokenizer.from_pretrained(moshi_options.model))
    spelt = [tiny.VOCABULARY.index(f"<0x{byte:02X}>") for byte in "é你😀".encode()]
    ids = [3, 0, tiny.VOCABULARY.index("▁so"), *spelt[:3], 3, 0, *spelt[3:], 3]
    assert "".join(monologue.push(id_)[0] for id_ in ids) + monologue.flush() == "soé你😀"


def test_each_conversation_gets_one_whole_log(moshi_options, sound, tmp_path):
    engine = load(replace(moshi_options, token_log=str(tmp_path), part_options={"model.instance": "v1.2"}))
    for frames in (1, 8):  # the first gives no audio
        with StreamingSession(engine) as session:
            events = session.feed_audio(sound(frames), RATE)
    assert len(list(tmp_path.iterdir())) == 4
    logs = {
        json.loads(p.read_text())["frames"]: load_file(p.with_suffix(".safetensors"))
        for p in tmp_path.glob("v1.2-*.json")
    }
    assert logs[0]["audio"].shape == (0, 16)
    assert logs[7]["text"].tolist() == [3] * 4 + [token.id for token in only(ev.Token, events)]
    assert logs[7]["audio"][:, :8].tolist() == codes(events)
    assert logs[7]["audio"][:, 8:].tolist() == engine.codec.encoder().encode(sound(7)).tolist()


def test_load_engine_leaves_no_log_of_its_warm_up(moshi_options, tmp_path):
    assert load_engine(moshi_options, token_log=str(tmp_path)).capabilities.duplex
    assert not list(tmp_path.iterdir())


def test_chunk_settings_reach_its_decoder(moshi, sound):
    def heard(**chunking):
        with StreamingSession(moshi, Settings(chunking=Chunking(**chunking))) as session:
            return [event.samples for event in only(ev.Audio, session.feed_audio(sound(9), RATE))]

    exact, paired = heard(), heard(chunk_frames=2)
    assert [len(chunk) for chunk in exact] == [1920] * 8 and len(paired) == 4
    assert snr(np.concatenate(exact), np.concatenate(paired)) > 90
    assert snr(np.concatenate(exact), np.concatenate(heard(context_frames=0))) < 30
    assert len(heard(overlap_frames=1)) == 7


def test_part_options_reach_it_or_are_refused(moshi_options):
    engine = load(replace(moshi_options, part_options=("model.patience=0.1",), warm=False))
    assert only(ev.End, StreamingSession(engine).generate())[-1].detail == "Moshi stayed quiet"
    with pytest.raises(InputError, match=r"did you mean model\.quiet"):
        load(replace(moshi_options, part_options=("model.quite=1",)))


def test_a_separate_mimi_and_bfloat16(moshi, moshi_options, tmp_path):
    moshi.codec.model.save_pretrained(tmp_path)
    engine = load(replace(moshi_options, codec=str(tmp_path), dtype="bfloat16", warm=False))
    assert engine.codec.model.dtype == torch.float32 and engine.info["codec"] == str(tmp_path)
    assert text(StreamingSession(engine).generate()) == PHRASE


def test_it_hears_and_speaks_through_the_published_mimi(speak, tmp_path):
    options = tiny.write_checkpoint(tmp_path, codec="kyutai/mimi")
    engine = load(replace(options, token_log=str(tmp_path / "logs"), warm=False))
    speech, model = resample(speak("Hello there."), 16_000, RATE)[: 8 * 1920], engine.codec.model
    with StreamingSession(engine) as session:
        events = [event for piece in np.array_split(speech, 11) for event in session.feed_audio(piece, RATE)]
    heard = model.encode(torch.tensor(speech, device=model.device)[None, None], num_quantizers=8).audio_codes
    logged = load_file(next((tmp_path / "logs").glob("*.safetensors")))["audio"]
    assert logged[:, 8:].tolist() == heard[0].T[:7].tolist()
    said = model.decode(torch.tensor(codes(events), device=model.device).T[None]).audio_values
    assert snr(said[0, 0], samples(events)) > 100


def test_what_cannot_be_loaded_is_named(moshi_options, tmp_path):
    with pytest.raises(ModelError, match="transformers' format"):
        load(replace(moshi_options, model=str(tmp_path)))
    shutil.copy(f"{moshi_options.model}/config.json", tmp_path)
    with pytest.raises(ModelError, match=r"no \.safetensors"):
        load(replace(moshi_options, model=str(tmp_path)))
    with pytest.raises(InputError, match="64 values"):
        load(replace(moshi_options, part_options={"model.condition": (1.0,)}))
    with pytest.raises(InputError, match="cannot keep token logs"):
        load(replace(moshi_options, token_log=str(tmp_path / "config.json"), warm=False))
