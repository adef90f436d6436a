from threading import Event

from toolkit.web.service.scheduler import Gate


def test_one_at_a_time_and_the_earliest_deadline_first():
    gate, (first, late, urgent) = Gate(), (Event(), Event(), Event())
    assert gate.enter(first, 5)
    assert not gate.enter(late, 9) and not gate.enter(urgent, 1)
    gate.leave(first)
    assert urgent.is_set() and not late.is_set()
    assert not gate.enter(late, 9) and gate.enter(urgent, 1)


def test_an_urgent_worker_keeps_its_place_between_steps():
    gate, urgent, idle = Gate(), Event(), Event()
    gate.enter(urgent, 1)
    gate.enter(idle, 9)
    gate.leave(urgent, 2)
    assert not gate.enter(idle, 9) and gate.enter(urgent, 2)


def test_asking_again_keeps_the_earlier_deadline_and_leaving_passes_the_turn_on():
    gate, (busy, patient, other) = Gate(), (Event(), Event(), Event())
    gate.enter(busy, 0)
    gate.enter(patient, 3)
    gate.enter(patient, 8)
    gate.enter(other, 5)
    gate.leave(busy)
    assert patient.is_set() and not other.is_set()
    gate.leave(patient)
    assert other.is_set() and gate.enter(other, 5)


def test_each_free_lane_is_kept_for_the_most_urgent_that_wait():
    gate, (a, b, late, soon, urgent) = Gate(2), [Event() for _ in range(5)]
    assert gate.enter(a, 5) and gate.enter(b, 6)
    assert not any([gate.enter(late, 9), gate.enter(soon, 2), gate.enter(urgent, 1)])
    gate.leave(a)
    assert urgent.is_set() and not soon.is_set()
    gate.leave(b)
    assert soon.is_set() and not late.is_set()
    assert not gate.enter(late, 9) and gate.enter(soon, 2) and gate.enter(urgent, 1)
