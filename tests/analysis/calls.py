"""A call of synthesised speech in which everything happens once, at known times."""

import functools
from types import SimpleNamespace

import numpy as np
from made_calls import RATE

USER, AGENT = 0, 1


def audible(samples):
    loud = np.flatnonzero(np.abs(samples) > 0.02 * np.abs(samples).max())
    return samples[loud[0] : loud[-1]]


@functools.cache
def staged_call(speak):
    """Three answers after 0.8, 1.5 and 0.4 s, then a turn that is cut in on, and one that gets no answer."""
    channels = np.zeros((2, 60 * RATE), np.float32)

    def say(side, start, text, seconds=60):
        samples = audible(speak(text))[: round(seconds * RATE)]
        channels[side, round(start * RATE) :][: len(samples)] += 0.5 * samples
        return start + len(samples) / RATE

    long = "We have a table by the window and another one in the garden behind the old house"
    ends = [say(USER, 0.5, "I would like a table for two")]
    end = say(AGENT, ends[0] + 0.8, long)
    say(USER, backchannel := ends[0] + 1.8, "Yeah")
    ends.append(say(USER, end + 0.5, "Which one is warmer"))
    say(AGENT, ends[1] + 1.5, long, seconds=1.9)
    ends.append(say(USER, barge_in := ends[1] + 2.9, "Wait, I meant tomorrow evening"))
    end = say(AGENT, say(AGENT, ends[2] + 0.4, "Let me look") + 1.2, "Tomorrow is fine")
    ends.append(say(USER, end + 0.5, "Then please put it under my name"))
    end = say(AGENT, ends[3] - 0.6, "And what is your name, please")
    ends.append(say(USER, end + 0.5, "It is Morgan"))
    return SimpleNamespace(
        channels=channels[:, : round((ends[4] + 3.5) * RATE)],
        ends=ends,
        latencies=[800, 1500, 400],
        onsets=[backchannel, barge_in, ends[3] - 0.6],
    )
