from threading import Event

from toolkit.web.service.scheduler import Scheduler


def test_one_at_a_time_and_the_earliest_deadline_first():
    scheduler, (first, late, urgent) = Scheduler(), (Event(), Event(), Event())
    assert scheduler.enter(first, 5)
    assert not scheduler.enter(late, 9) and not scheduler.enter(urgent, 1)
    scheduler.leave(first)
    assert urgent.is_set() and not late.is_set()
    assert not scheduler.enter(late, 9) and scheduler.enter(urgent, 1)


def test_an_urgent_worker_keeps_its_place_between_steps():
    scheduler, urgent, idle = Scheduler(), Event(), Event()
    scheduler.enter(urgent, 1)
    scheduler.enter(idle, 9)
    scheduler.leave(urgent, 2)
    assert not scheduler.enter(idle, 9) and scheduler.enter(urgent, 2)


def test_asking_again_keeps_the_earlier_deadline_and_leaving_passes_the_turn_on():
    scheduler, (busy, patient, other) = Scheduler(), (Event(), Event(), Event())
    scheduler.enter(busy, 0)
    scheduler.enter(patient, 3)
    scheduler.enter(patient, 8)
    scheduler.enter(other, 5)
    scheduler.leave(busy)
    assert patient.is_set() and not other.is_set()
    scheduler.leave(patient)
    assert other.is_set() and scheduler.enter(other, 5)


def test_each_free_lane_is_kept_for_the_most_urgent_that_wait():
    scheduler, (a, b, late, soon, urgent) = Scheduler(2), [Event() for _ in range(5)]
    assert scheduler.enter(a, 5) and scheduler.enter(b, 6)
    assert not any([scheduler.enter(late, 9), scheduler.enter(soon, 2), scheduler.enter(urgent, 1)])
    scheduler.leave(a)
    assert urgent.is_set() and not soon.is_set()
    scheduler.leave(b)
    assert soon.is_set() and not late.is_set()
    assert not scheduler.enter(late, 9) and scheduler.enter(soon, 2) and scheduler.enter(urgent, 1)
