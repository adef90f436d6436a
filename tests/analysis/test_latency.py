import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.analysis.scripted import RATE, at, cache, hands_free_turn, sound
from toolkit import events as ev
from toolkit.analysis.latency import turn_figures

approx = pytest.approx


def one(events):
    (figures,) = turn_figures(events)
    return figures


def test_a_hands_free_turn_has_the_figures_worked_out_by_hand():
    turn = one(hands_free_turn())
    assert (turn.transcript, turn.reply, turn.reason) == ("What is it?", "It is red.", "finished")
    assert turn.latency_ms == approx(550)
    stages = ("detect", "transcribe", "prompt", "phrase", "voice", "codec", "patience", "lead_in")
    assert turn.stages == approx(dict(zip(stages, (50, 100, 70, 80, 60, 40, 100, 50), strict=True)))
    assert (turn.first_token_ms, turn.first_audio_ms) == approx((220, 400))
    assert turn.token_gaps_ms == approx((30, 50))
    assert (turn.underruns, turn.underrun_ms) == (1, approx(100))
    assert (turn.real_time_factor, turn.user_seconds, turn.reply_seconds) == approx((0.5, 2.6, 1))
    assert (turn.retractions, turn.wasted_tokens, turn.wasted_ms) == (1, 1, approx(250))
    assert (turn.prefilled_tokens, turn.context_tokens, turn.context_bytes) == (3, 22, 2200)
    assert not turn.premature


@pytest.mark.parametrize(("released", "premature"), [(1.3, True), (1.4, False)])
def test_a_retracted_reply_is_premature_only_if_it_had_sounded(released, premature):
    events = hands_free_turn()
    events.insert(11, at(released, ev.Release()))
    assert (one(events).premature, one(events).latency_ms) == (premature, None if premature else approx(550))


def test_a_reply_that_is_never_released_has_no_latency():
    turn = one(event for event in hands_free_turn() if event.kind != "release")
    assert (turn.latency_ms, turn.stages, turn.underruns) == (None, {}, None)


@pytest.mark.parametrize(("played", "latency"), [(0.04, None), (0.15, approx(550))])
def test_an_interruption_cuts_playback(played, latency):
    turn = one([*hands_free_turn(), at(3.9, ev.Interrupt(round(played * RATE), "It", " is red."))])
    assert (turn.latency_ms, turn.interrupted, turn.unheard) == (
        latency,
        True,
        " is red.",
    ) and not turn.underruns


def test_a_recording_marks_only_its_end_and_needs_no_release():
    events = [at(2.1, ev.Speech(False, 2)), at(2.1, ev.TurnEnd()), at(2.3, ev.Audio(sound(1), RATE))]
    assert one(events).latency_ms == approx(300)
    assert one(events[1:]).latency_ms == approx(200)
    assert one(events).reason is None


def test_a_typed_message_does_not_count_from_earlier_speech():
    events = [*hands_free_turn()[:13], at(9, ev.TurnEnd()), at(9, ev.Release())]
    assert one([*events, at(9.2, ev.Audio(sound(1), RATE))]).latency_ms == approx(200)


def test_chunks_of_80_ms_every_100_ms_are_underruns_but_leading_silence_is_latency():
    chunks = [at(0.1 * n, ev.Audio(sound(0.08, quiet=0.08 * (n < 3)), RATE)) for n in range(1, 14)]
    turn = one([at(0, ev.TurnEnd()), *chunks])
    assert (turn.latency_ms, turn.underruns, turn.underrun_ms) == approx((300, 10, 200))


def test_empty_turns_are_left_out_and_noise_has_empty_texts():
    noise = [ev.TurnStart(), ev.TurnEnd(), ev.Transcript("", final=True), ev.End("finished", "no speech")]
    events = [*hands_free_turn(), *(at(9, event, turn=2) for event in noise), at(9, ev.TurnStart(), turn=3)]
    _, turn = turn_figures(events)
    assert (turn.turn, turn.transcript, turn.reply, turn.latency_ms) == (2, "", "", None)
    assert turn.context_tokens == 22
    assert turn_figures([]) == []


@pytest.mark.parametrize(("stops", "latency", "premature"), [(1.0, approx(500), False), (2.0, None, True)])
def test_a_duplex_reply_counts_from_speech_marks(stops, latency, premature):
    reply = [at(1.4, ev.Text("Hi")), at(1.5, ev.Audio(sound(1), RATE)), at(2.5, ev.End("finished"))]
    turn = one([at(0, ev.Speech(True, 0)), at(stops, ev.Speech(False, stops)), *reply])
    assert (turn.latency_ms, turn.premature, turn.reply) == (latency, premature, "Hi")
    assert one(reply).latency_ms is None


def test_a_duplex_reply_that_began_before_generate_is_whole_and_premature():
    early = [at(0.5, ev.Text("Hi")), at(0.5, ev.Audio(sound(1), RATE))]
    turn = one([*early, at(2, ev.TurnEnd()), at(2.1, ev.Text(" there")), at(2.2, ev.End("finished"))])
    assert (turn.reply, turn.premature, turn.latency_ms, turn.stages) == ("Hi there", True, None, {})


@given(st.lists(st.booleans(), min_size=35, max_size=35))
def test_stages_add_up_whichever_events_an_engine_lacks(kept):
    for turn in turn_figures(event for event, keep in zip(hands_free_turn(), kept, strict=True) if keep):
        assert not turn.stages or turn.premature or sum(turn.stages.values()) == approx(turn.latency_ms)
        assert min(turn.stages.values(), default=0) >= 0


@pytest.mark.parametrize("prefill", [True, False])
def test_only_the_users_words_count_as_prefilled_even_if_the_template_comes_late(prefill):
    def change(length, **counts):
        return ev.CacheChange("append", 1, length, 1, {"system": 10, "template": 7} | counts)

    events = [
        ev.UserAudio(sound(1), RATE),
        change(17),
        change(28, user=6, assistant=5),  # the history, computed again
        *[change(31, user=9, assistant=5)] * prefill,
        ev.TurnEnd(),
        change(33, user=11, assistant=5),
        ev.Token(1),
    ]
    assert one(at(0, event) for event in events).prefilled_tokens == 3 * prefill


@pytest.mark.parametrize(("ahead", "again"), [([], 25), ([ev.Step("eviction")], 35)])
def test_an_eviction_counts_what_is_cached_anew_at_once_or_was_in_idle_time(ahead, again):
    refill = [ev.Forgotten(2, "the context is full"), cache("evict", 90, 10), cache("append", 16, 26)]
    refill += [ev.UserAudio(sound(1), RATE), cache("append", 9, 35)]
    turn = [ev.Transcript("So"), cache("append", 1, 36), ev.TurnEnd(), ev.Token(1)]
    figures = one(at(0, event) for event in [*ahead, *refill, *turn])
    assert (figures.evictions, figures.recomputed_tokens) == (1, again)


def test_requests_that_were_taken_back_are_counted_for_an_endpoint_alone():
    events = hands_free_turn()
    assert one(events).discarded_requests is None
    events.insert(25, at(3.2, ev.Step("request")))
    assert one(events).discarded_requests == 0
    events.insert(8, at(1.15, ev.Step("request")))
    assert one(events).discarded_requests == 1


def test_writing_a_call_and_running_its_tool_are_stages_of_their_own():
    events = [
        at(1.0, ev.Speech(False, 0.9)),
        at(1.0, ev.TurnEnd()),
        at(1.1, ev.Token(1)),
        at(1.2, ev.ToolCall("a", "clock", "{}")),
        at(1.5, ev.Release()),
        at(2.5, ev.ToolResult("a", "clock", "noon")),
        at(2.7, ev.Audio(sound(1), RATE)),
    ]
    stages = {"detect": 100, "prompt": 100, "tool_call": 100, "patience": 300, "tool": 1000, "voice": 200}
    assert one(events).stages == approx(stages | {"lead_in": 0})
    assert one(events).first_token_ms == approx(200)


def test_a_server_that_sends_only_text_and_sound_has_no_other_stages_or_counts():
    events = [at(1.0, ev.TurnEnd()), at(1.3, ev.Text("Hi")), at(1.5, ev.Audio(sound(1), RATE), 0.02)]
    (turn,) = turn_figures(events)
    assert turn.stages == approx({"prompt": 300, "voice": 200, "lead_in": 0})
    assert {turn.tokens, turn.context_tokens, turn.prefilled_tokens, turn.real_time_factor} == {None}
