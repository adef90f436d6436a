import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from tests.analysis.marks import no_warnings
from tests.analysis.scripted import HOSTILE, at, cache, eventful_turn, hands_free_turn, many_turns
from toolkit import events as ev
from toolkit.analysis import plots
from toolkit.analysis.results import Results
from toolkit.analysis.trace import Trace
from toolkit.errors import InputError

pytestmark = no_warnings
OF_A_TRACE = [plots.timeline, plots.waterfall, plots.cache_growth, plots.playback_buffer]


def draw(plot, *arguments):
    ax = Figure(figsize=(10, 4), layout="constrained").subplots()
    assert plot(*arguments, ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), dpi=40)
    return ax


def texts(ax):
    return [text.get_text() for text in ax.texts]


def line(ax, label):
    return next(each for each in ax.lines if each.get_label() == label).get_xydata().tolist()


def test_the_timeline_counts_from_the_end_of_speech_and_names_what_was_said():
    ax = draw(plots.timeline, Trace(hands_free_turn()))
    assert {"550 ms", "“What is it?”", "What is", "It"} <= set(texts(ax))
    assert "Pardon?" not in texts(ax)
    assert ax.get_xlim() == pytest.approx((-2.65, 1.65))
    assert {"thrown away", "underrun"} <= {text.get_text() for text in ax.get_legend().texts}
    with pytest.raises(InputError, match="no turn 9"):
        draw(plots.timeline, hands_free_turn(), 9)


def test_the_waterfall_ends_at_the_latency():
    *stages, total = draw(plots.waterfall, many_turns(2)).patches
    assert [bar.get_x() for bar in stages] == pytest.approx([0, 50, 150, 220, 300, 360, 400, 500])
    assert total.get_width() == pytest.approx(550)


def test_the_cache_plot_marks_rewinds_and_evictions_where_they_happened():
    ax = draw(plots.cache_growth, [*hands_free_turn(), at(4, cache("evict", 12, 10))])
    assert (line(ax, "rewind"), line(ax, "evict")) == ([[1.5, 15], [3.15, 14]], [[4, 22]])
    assert {"system", "user", "assistant"} <= {text.get_text().strip() for text in ax.get_legend().texts}


def test_the_buffer_runs_dry_at_the_underrun():
    ax = draw(plots.playback_buffer, hands_free_turn())
    assert ax.lines[0].get_xydata()[:-1] == pytest.approx(
        np.array([[0, 0], [0, 0.2], [0.2, 0], [0.3, 0], [0.3, 0.8], [1.1, 0]])
    )


def test_distributions_leave_out_what_is_missing():
    ax = draw(plots.distributions, {"a": [*range(101), None, np.nan], HOSTILE: []})
    assert texts(ax) == ["p50 50\np90 90"]


def test_the_trade_off_joins_the_front():
    table = pd.DataFrame({"setup": ["a", "b", "$c^$", "d"], "x": [1, 2, 3, np.nan], "y": [3, 1, 2, 0]})
    ax = draw(plots.trade_off, table, "x", "y")
    assert (line(ax, "Pareto front"), line(ax, "dominated")) == ([[1, 3], [2, 1]], [[3, 2]])


@pytest.mark.parametrize("plot", OF_A_TRACE)
@pytest.mark.parametrize("events", [[], [at(1, ev.TurnStart())], hands_free_turn("$x^$ 你好\0", "$^$ 🙂")])
def test_any_trace_can_be_drawn(plot, events):
    ax = draw(plot, events)
    assert ax.texts or ax.lines or ax.get_yticklabels()


def test_a_long_trace_needs_no_more_artists_than_a_short_one():
    short, long = (draw(plots.timeline, many_turns(count)) for count in (10, 100))
    assert len(long.get_children()) == len(short.get_children())


def test_nothing_is_written_outside_the_span():
    assert not texts(draw(plots.timeline, hands_free_turn(), 1, (1e9, 1e9 + 1)))


def test_the_timeline_explains_the_last_verdict_of_each_pause_each_overlap_and_each_tool():
    ax = draw(plots.timeline, eventful_turn())
    assert [label.get_text() for label in ax.get_yticklabels()[-3:]] == ["Verdicts", "Overlaps", "Tool calls"]
    assert next(text for text in texts(ax) if "\n" in text).splitlines() == [
        "1  10% finished, wait 1500 ms: it ends in a question word; last word -2",
        "2  90% finished, wait 500 ms: a whole question; words 1.23",
        '3  colour {"of": "it"}: red',
        "4  backchannel “mm-hmm” after 300 ms: voiced 0.25 s",
        "5  interruption “wait” after 300 ms",
    ]


def test_axes_have_words_and_units_and_more_right_replies_are_better():
    table = pd.DataFrame({"latency_ms": [300, 400, 500], "reply_right": [0.5, 0.4, 0.9]})
    ax = draw(plots.trade_off, table, "latency_ms", "reply_right")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Response latency (ms)", "Right replies (%)")
    assert ax.yaxis.get_major_formatter()(0.6) == "60" and line(ax, "dominated") == [[400, 0.4]]


def test_a_figure_by_turn_is_the_median_over_conversations():
    said = [(1, 10), (1, 20), (1, 90), (2, 40), (3, None)]
    rows = [{"setup": "a", "turn": turn, "context_tokens": size} for turn, size in said]
    assert line(draw(plots.by_turn, Results(rows), "context_tokens"), " a") == [[1, 20], [2, 40]]
    assert draw(plots.by_turn, many_turns(2)).lines[0].get_ydata() == pytest.approx([550, 550])
    with pytest.raises(InputError, match="no figure 'speed'"):
        draw(plots.by_turn, Results(rows), "speed")


CURVE = pd.DataFrame({"judge": ["a", "_b", "a"], "wait_ms": [600, 300, 300], "premature": [0.1, 0.2, 0.4]})


def test_each_judge_has_a_curve_of_cut_ins():
    ax = draw(plots.cut_in_curve, CURVE)
    assert line(ax, " a") == [[300, 0.4], [600, 0.1]] and len(ax.get_legend().texts) == 2
    for wrong, cause in (CURVE.drop(columns="judge"), "lacks judge"), (CURVE.assign(premature=40), "0 to 1"):
        with pytest.raises(InputError, match=cause):
            draw(plots.cut_in_curve, wrong)


LONG = [f"asr=openai/whisper-{size}, llm=HuggingFaceTB/SmolLM2-135M-Instruct" for size in ("tiny", "base")]


@pytest.mark.parametrize(
    ("plot", "data"),
    [
        (plots.timeline, eventful_turn()),
        (plots.cache_growth, hands_free_turn()),
        (plots.waterfall, dict.fromkeys(LONG, hands_free_turn())),
        (plots.distributions, dict.fromkeys(LONG, range(900))),
        (plots.by_turn, dict.fromkeys(LONG, many_turns(2))),
        (plots.trade_off, pd.DataFrame({"setup": LONG, "latency_ms": [300, 450], "word_error": [0.2, 0.1]})),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_at_one_columns_width_all_text_fits_and_leaves_room_for_the_data(plot, data):
    ax = plot(data, ax=plots.column())
    ax.figure.draw_without_rendering()
    ink, (width, height) = ax.figure.get_tightbbox(), ax.figure.get_size_inches()
    assert width == 3.4 and min(ink.x0, ink.y0, width - ink.x1, height - ink.y1) > -0.01
    assert ax.get_position().width > 0.6 and min(text.get_size() for text in ax.findobj(Text)) >= 7
