import base64
from itertools import count

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from toolkit.errors import InputError, StateError
from toolkit.streams.audio import resample
from toolkit.streams.input_buffer import InputBuffer

RATE = 16000


def ramp(length):
    return np.linspace(-1, 1, length, dtype=np.float32)


def heard(units):
    return np.concatenate([[], *(unit.samples[: len(unit.samples) - unit.padding] for unit in units)])


@given(st.sampled_from([8000, RATE, 44100, 48000]), st.integers(50, 900), st.lists(st.integers(0, 4000)))
def test_any_split_gives_the_offline_result(rate, size, cuts):
    buffer, signal = InputBuffer(size), ramp(4000)
    units = [unit for piece in np.split(signal, sorted(cuts)) for unit in buffer.append(piece, rate)]
    units += buffer.end_turn().units
    np.testing.assert_allclose(heard(units), resample(signal, rate, RATE), atol=1e-6)
    assert all(len(unit.samples) == size and unit.is_speech for unit in units)


def test_capture_is_rebuilt_exactly_from_packets():
    buffer, signal, units = InputBuffer(1280), ramp(317 + 1 + 4096), []
    for piece in np.split(signal, [317, 318]):
        units += buffer.append(base64.b64encode(piece.tobytes()).decode(), RATE)
    np.testing.assert_array_equal(heard(units + buffer.flush()), signal)


def test_flags_stay_with_their_audio_while_the_resampler_lags():
    buffer, units = InputBuffer(160), []
    for index in range(10):
        units += buffer.append(np.zeros(480), 48000, is_speech=index == 3, force_listen=index == 9)
    flags = [(unit.is_speech, unit.force_listen) for unit in units + buffer.flush()]
    assert flags == [(index == 3, index == 9) for index in range(10)]


def test_a_turn_that_ends_on_a_boundary_invents_no_unit():
    buffer = InputBuffer(4)
    assert len(buffer.append(ramp(8), RATE)) == 2
    ended = buffer.end_turn()
    assert (ended.units, ended.final) == ((), True)


def test_a_turn_without_speech_does_not_leak_into_the_next():
    buffer = InputBuffer(4)
    buffer.append([0.25] * 3, RATE, is_speech=False)
    ended = buffer.end_turn()
    assert (ended.units, ended.final, ended.dropped) == ((), False, 3)
    buffer.append([0.5], RATE)
    (unit,) = buffer.end_turn().units
    assert (unit.samples.tolist(), unit.final) == ([0.5, 0, 0, 0], True)


def test_rollbacks_do_not_relabel_the_rate():
    buffer = InputBuffer(400)
    buffer.reserve("empty", "turn")
    buffer.rollback("empty")
    buffer.add(ramp(4800), 48000)
    buffer.reserve("first")
    buffer.add(ramp(800), 8000)
    buffer.rollback("first")
    expected = np.concatenate([resample(ramp(4800), 48000, RATE), resample(ramp(800), 8000, RATE)])
    np.testing.assert_allclose(heard(buffer.flush()), expected, atol=1e-6)


def test_neither_queue_builds_a_backlog():
    buffer = InputBuffer(RATE, max_seconds=3, max_video=4)
    for index in range(60):
        units = buffer.append(np.zeros(2 * RATE), RATE, video=range(10 * index, 10 * index + 10))
        assert [unit.video for unit in units] == [10 * index + 6, 10 * index + 7]
    assert (buffer.pending, buffer.pending_video, buffer.dropped_video) == (0, 2, 600 - 120 - 2)


@pytest.mark.parametrize(
    ("pcm", "rate"), [("not base64", RATE), ([np.nan], RATE), ([0.5], 0), (np.zeros(8000), 8000)]
)
def test_a_bad_or_overflowing_packet_changes_nothing(pcm, rate):
    buffer = InputBuffer(400, max_seconds=1)
    buffer.add(ramp(900), 48000)
    with pytest.raises(InputError):
        buffer.append(pcm, rate, force_listen=True, video=["frame"])
    (unit,) = buffer.flush()
    np.testing.assert_allclose(heard([unit]), resample(ramp(900), 48000, RATE), atol=1e-6)
    assert (unit.force_listen, unit.video) == (False, None)


class Transactions(RuleBasedStateMachine):
    """Checks the buffer against plain lists of [value, is_speech, force_listen]."""

    def __init__(self):
        super().__init__()
        self.buffer, self.numbers = InputBuffer(4, max_video=3), count(1)
        self.waiting, self.video, self.turn = [], [], []  # `turn` is what this turn has handed out
        self.open, self.closed = [], []

    @rule(length=st.integers(0, 10), speech=st.booleans(), listen=st.booleans(), frames=st.integers(0, 2))
    def add(self, length, speech, listen, frames):
        values, video = ([float(next(self.numbers)) for _ in range(n)] for n in (length, frames))
        self.buffer.add(values, RATE, is_speech=speech, force_listen=listen, video=video)
        self.waiting += [[value, speech, listen] for value in values]
        self.video = (self.video + video)[-3:]

    @rule(take=st.sampled_from(["units", "flush", "turn"]))
    def reserve(self, take):
        reservation = self.buffer.reserve(operation := next(self.numbers), take)
        size = len(self.waiting) // 4 * 4 if take == "units" else len(self.waiting)
        taken, self.waiting = self.waiting[:size], self.waiting[size:]
        silent = take == "turn" and not any(speech for _, speech, _ in self.turn + taken)
        groups = [] if silent else [taken[start : start + 4] for start in range(0, size, 4)]
        video, self.video = self.video[: len(groups)], self.video[len(groups) :]
        assert (reservation.final, reservation.dropped) == (take == "turn" and not silent, size * silent)
        for index, (unit, group) in enumerate(zip(reservation.units, groups, strict=True)):
            values, speech, listen = zip(*group, strict=True)
            assert unit.samples.tolist() == [*values, 0, 0, 0][:4]
            assert (unit.is_speech, unit.force_listen) == (any(speech), any(listen))
            assert unit.video == (video[index] if index < len(video) else None)
            assert unit.final == (take == "turn" and group is groups[-1])
        self.open.append((operation, taken, video, self.turn))
        self.turn = [] if take == "turn" else self.turn + taken

    @precondition(lambda self: self.open)
    @rule()
    def commit(self):
        self.closed.append(self.open.pop(0)[0])
        self.buffer.commit(self.closed[-1])

    @precondition(lambda self: self.open)
    @rule(index=st.integers(0, 9))
    def rollback(self, index):
        index %= len(self.open)
        self.buffer.rollback(self.open[index][0])
        while len(self.open) > index:
            operation, taken, video, self.turn = self.open.pop()
            self.waiting, self.video = taken + self.waiting, (video + self.video)[-3:]
            self.closed.append(operation)

    @rule()
    def clear_force_listen(self):
        self.buffer.clear_force_listen()
        for sample in self.waiting + [sample for _, taken, *_ in self.open for sample in taken]:
            sample[2] = False

    @precondition(lambda self: len(self.open) > 2)
    @rule()
    def clear(self):
        self.buffer.clear()
        self.closed += [operation for operation, *_ in self.open]
        self.waiting, self.video, self.turn, self.open = [], [], [], []

    @invariant()
    def calls_out_of_order_fail_and_the_counts_agree(self):
        buffer = self.buffer
        calls = [(call, id_) for call in (buffer.commit, buffer.rollback) for id_ in self.closed[-2:]]
        calls += [(buffer.commit, operation) for operation, *_ in self.open[1:2]]
        if self.open:
            calls += [(buffer.reserve, self.open[0][0]), (buffer.append, [0.5], RATE), (buffer.flush,)]
        for call, *arguments in calls:
            with pytest.raises(StateError):
                call(*arguments)
        assert (buffer.pending, buffer.pending_video) == (len(self.waiting), len(self.video))


TestTransactions = Transactions.TestCase
TestTransactions.settings = settings(max_examples=40, stateful_step_count=40)
