"""Conversations that any model which hears audio must get right, checked against one offline pass."""

from contextlib import contextmanager

import numpy as np
import pytest

from toolkit import StreamingSession
from toolkit.events import CacheChange, Forgotten, Token

RATE = 16_000
VOWELS = np.array(
    [[730, 1090, 2440], [270, 2290, 3010], [570, 840, 2410], [530, 1840, 2480], [300, 870, 2240]]
)


def speech(samples, seed=0):
    """Gliding vowels, which the real voice detector takes for speech."""
    random, time = np.random.default_rng(seed), np.arange(samples) / RATE
    knots = np.arange(0, time[-1] + 0.15, 0.15)
    pitch = np.interp(time, knots, random.uniform(105, 135, len(knots)))
    targets = VOWELS[np.arange(len(knots)) % len(VOWELS)]
    formants = [np.interp(time, knots, targets[:, index]) for index in range(3)]
    phase, wave = 2 * np.pi * np.cumsum(pitch) / RATE, np.zeros(samples)
    for harmonic in range(1, 30):
        gain = sum(1 / (1 + ((harmonic * pitch - formant) / 80) ** 2) for formant in formants)
        wave += gain * np.sin(harmonic * phase) / harmonic
    wave *= 0.55 - 0.45 * np.cos(2 * np.pi * 3.3 * time)
    return (0.3 * wave / np.abs(wave).max() + random.normal(0, 1e-3, samples)).astype(np.float32)


def feed(session, audio, size=2500):
    return [e for at in range(0, len(audio), size) for e in session.feed_audio(audio[at : at + size], RATE)]


def assert_close(actual, expected):
    assert np.abs(actual - expected).max() < 1e-4 * np.abs(expected).max()


@contextmanager
def interrupted(module, after=0):
    """Expect the stop button to be pressed as `module` returns, once it has run `after` times."""
    calls = iter(range(10**6))

    def press(*_):
        if next(calls) == after:
            raise KeyboardInterrupt

    with module.register_forward_hook(press), pytest.raises(KeyboardInterrupt):
        yield


@contextmanager
def counted(module):
    """The positions in each pass through `module`."""
    sizes = []

    def count(_, __, output):
        sizes.append(output.shape[1])

    with module.register_forward_hook(count):
        yield sizes


class Checked:
    """A session whose every step is compared with `offline(settings, history, user) -> logits[T, V]`.

    `user` is None, or the `(audio, text)` of a turn that is followed by the opening of a reply.
    """

    def __init__(self, engine, settings, offline):
        self.session, self.offline = StreamingSession(engine, settings), offline
        self.audio, self.events = np.zeros(0, np.float32), []
        self.session.observers.append(self.events.append)

    def check(self):
        session = self.session
        assert session.length <= session.settings.max_context
        if not (session.history or session.listening):
            assert session.length == 0
            return
        user = (self.audio if len(self.audio) else None, "") if session.listening else None
        expected = self.offline(session.settings, session.history, user)
        assert user or session.length == len(expected)
        assert_close(session.dialogue.logits(), expected[session.length - 1])

    def speak(self, audio, size=2500):
        self.audio = np.concatenate([self.audio, audio]) if self.session.listening else audio
        feed(self.session, audio, size)
        self.check()

    def answer(self, text=None, steps=None):
        """Reply, and cancel after so many `steps` past the prompt if given."""
        session, taken = self.session, 0
        if not session.listening:
            self.audio = self.audio[:0]
        audio = self.audio if len(self.audio) else None
        reply = session.generate(text)
        for event in reply:
            if not taken and event.kind in ("token", "frames"):
                expected = self.offline(session.settings, session.history, (audio, text or ""))
                assert session.length == len(expected)
                assert_close(session.dialogue.logits(), expected[-1])
            taken += event.kind in ("token", "frames")
            if taken == steps:
                reply.close()
        if session.history:  # unless even this turn had to go
            heard = session.history[-2].audio
            assert heard is None if audio is None else np.array_equal(heard, audio)
        self.check()

    def snapshot(self):
        return self.session.snapshot(), self.audio

    def restore(self, saved):
        self.session.restore(saved[0])
        self.audio = saved[1]
        self.check()

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]


def wander(talk, seed, turns=7):
    """A random conversation in which every kind of step happens. The context must be small enough to fill."""
    random, session, saved = np.random.default_rng(seed), talk.session, []

    def speak():
        audio = speech(int(random.integers(9_000, 16_000)), int(random.integers(1000)))
        talk.speak(audio, int(random.choice([333, 1280, 4001, 99_999])))

    for turn in range(turns):
        typed = random.choice([None, "and the river?"]) if turn % 3 else "Is the sun warm?"
        if turn != 3:
            speak()
        saved.append(talk.snapshot())
        talk.answer(typed, steps=random.choice([None, 1, 9]))
        step = (turn + seed) % 5
        if step == 0:
            session.resume_turn()
            talk.check()
            speak()
            talk.answer()
        elif step == 1:
            session.interrupt(int(random.integers(20_000)))
            talk.check()
        elif step == 2:
            now = talk.snapshot()
            talk.restore(saved[random.integers(len(saved))])
            talk.answer("Once more.")
            talk.restore(now)
    assert talk.seen(Forgotten) and talk.seen(Token)
    assert {event.action for event in talk.seen(CacheChange)} == {"append", "rewind", "evict"}
