import io
import re

import numpy as np
import pytest
import soundfile

from tests.analysis.scripted import RATE, at, hands_free_turn, sound
from toolkit import events as ev
from toolkit.analysis import plots
from toolkit.analysis.plots.files import picture
from toolkit.analysis.plots.timeline import PLAYBACK, TOKENS
from toolkit.analysis.plots.timeline_widget import TimelineWidget
from toolkit.analysis.trace.records import lighten
from toolkit.errors import InputError


def notes(widget, lane):
    return [text for _, _, own, text in widget.view["boxes"] if own == lane]


def audible(widget):
    """The times at which the player's sound starts and stops."""
    samples, rate = soundfile.read(io.BytesIO(widget.view["sound"]))
    return widget.span[0] + np.flatnonzero(np.diff(abs(samples) > 0.125, prepend=0, append=0)) / rate


def test_it_shows_the_static_plot_and_sounds_what_was_played_when_it_was():
    events = [*hands_free_turn(), at(4.3, ev.Interrupt(round(0.7 * RATE), "It is", " red."))]
    widget = TimelineWidget(events)
    assert audible(widget) == pytest.approx([-2.6, 0, 0.55, 0.7, 0.8, 1.3], abs=0.001)
    widget.span = 0.6, 1.5
    assert audible(widget) == pytest.approx([0.6, 0.7, 0.8, 1.3], abs=0.001)
    with pytest.raises(InputError, match="earlier to later"):
        widget.span = 1, 0
    static = picture(lambda ax: plots.timeline(events, span=(0.6, 1.5), ax=ax))
    assert widget.span == (0.6, 1.5) and static.endswith(widget._repr_mimebundle_()[0]["image/png"])


def test_a_trace_without_sound_can_be_pointed_at_and_an_empty_one_is_refused():
    widget = TimelineWidget([lighten(event, audio=False) for event in hands_free_turn()])
    assert widget.view["sound"] is None
    assert notes(widget, TOKENS)[-1] == "Token “ is red.”\n0.250 to 0.300 s (50 ms)\nCache: 22 tokens"
    with pytest.raises(InputError, match="no events"):
        TimelineWidget([])


def test_a_chunk_names_the_words_that_sound_in_it_also_after_a_tool_call():
    def phrase(text, *words):
        frames = ev.Frames(np.ones((20, 1)), tuple(ev.Word(*word) for word in words), last=True)
        return ev.Text(text), frames, ev.Audio(sound(0.1), RATE), ev.Audio(sound(0.1), RATE)

    reply = [
        *phrase("Let me see.", (3, 0, 5), (6, 5, 12), (11, 12, 20)),
        ev.ToolCall("1", "colour", "{}"),
        *phrase(" Deep red.", (4, 0, 10), (9, 10, 20)),
        ev.End("cancelled"),
    ]
    widget = TimelineWidget([at(index / 100, event) for index, event in enumerate(reply)])
    said = [re.search("“(.*)”", note)[1] for note in notes(widget, PLAYBACK)]
    assert said == ["Let me", "me see.", "Deep", "red."]
