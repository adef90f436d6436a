import asyncio
import enum
import functools
import json
import sys
import threading
from dataclasses import replace
from typing import Literal

import pytest

from tests.conversation.call import Call
from tests.fakes import RATE, TIMEOUT, fake_engine, of_kind, silence, tone, until
from tests.session.bots import Bot, add, call, engine_of, pull_to, said
from toolkit import Settings, StreamingSession
from toolkit.errors import InputError, StateError
from toolkit.generation.message import Call as ToolRequest
from toolkit.generation.message import Message
from toolkit.generation.roles import UNTOLD
from toolkit.generation.tools import Tool
from toolkit.models.llm.loading import load_tools
from toolkit.session.answer import MAX_ROUNDS


def test_the_reply_goes_on_from_a_tools_result_in_one_turn():
    bot = Bot(["One moment.", call()], "It is five.")
    session = StreamingSession(engine_of(bot), tools=load_tools(["tests.session.bots:add"]))
    session.feed_audio(tone(0.3), RATE)
    kinds = [event.kind for event in session.generate()]
    assert kinds[: kinds.index("tool_call")].count("frames") == 2  # the words before it do not wait for it
    assert kinds.count("end") == kinds.count("transcript") == kinds.count("tool_result") == 1
    assert said(session) == [
        ("user", "3"),
        ("assistant", "One moment."),
        ("tool", "5"),
        ("assistant", "It is five."),
    ]
    assert bot.asked[1][2]["tool_calls"][0]["id"] == bot.asked[1][3]["tool_call_id"] != ""
    assert bot.seen() == said(session)[:3]
    (cut,) = of_kind(session.interrupt(3 * RATE // 2), "interrupt")
    assert said(session)[1:] == [("assistant", "One moment."), ("tool", "5"), ("assistant", "It")]
    assert (cut.heard, cut.unheard) == ("One moment. It", " is five.")
    with pytest.raises(StateError, match="a tool has run"):
        session.resume_turn()
    session.undo()
    assert session.history == ()


def test_a_reply_taken_back_at_its_call_runs_nothing():
    runs = []
    session = StreamingSession(
        engine_of(Bot([call("note", "{}")], [call("note", "{}")], "Done.")),
        tools=[Tool("note", function=lambda: runs.append(1))],
    )
    reply = session.generate("Note")
    pull_to(reply, "tool_call")
    session.resume_turn()
    assert not runs and session.history == ()
    list(session.generate("Note it"))
    assert runs == [1]


async def later():
    return {"town": "Köln"}


@pytest.mark.parametrize(
    ("function", "made", "output"),
    [
        (later, call("f", ""), '{"town": "Köln"}'),
        (lambda: "x" * 10**6, call("f", "{}"), "[cut from"),
        (lambda: 1 / 0, call("f", "{}"), "Error: ZeroDivisionError"),
        (sys.exit, call("f", "{}"), "Error: SystemExit"),
        (add, call("f", '{"a": 1}'), "Error: TypeError"),
        (add, call("f", '{"a": '), "Error: JSONDecodeError"),
        (add, call("other"), "Error: there is no tool 'other'"),
    ],
)
def test_whatever_a_tool_does_the_model_is_told_and_goes_on(function, made, output):
    bot = Bot([made], "Well.")
    events = list(StreamingSession(engine_of(bot), tools=[Tool("f", function=function)]).generate("Go"))
    assert output in bot.seen()[-1][1] and events[-1].reason == "finished"
    assert of_kind(events, "tool_result")[0].failed == output.startswith("Error")


class Size(enum.Enum):
    SMALL = "small"


def order(
    unlock: bool = True,
    count: int = 0,
    door: Literal["front", "back"] = "front",
    items: list[str] | None = None,
    size: Size = Size.SMALL,
    code: str = "",
) -> str:
    """Order.

    Args:
        unlock: Whether.
        count: How many.
        door: Which.
        items: What.
        size: How large.
        code: The PIN.
    """
    return repr(locals())


@pytest.mark.parametrize(
    ("arguments", "output"),
    [
        ({"unlock": "false"}, "'unlock': False"),
        ({"count": "4"}, "'count': 4,"),
        ({"size": "small"}, "<Size.SMALL"),
        ({"code": 4500}, "'code': '4500'"),
        ({"count": 2.5}, "Error: count"),
        ({"door": "side"}, "Error: door: Input should be 'front' or 'back'"),
        ({"items": "milk"}, "Error: items"),
        ({"colour": "red"}, "argument 'colour'"),
    ],
)
@pytest.mark.parametrize("tool", [order, Tool("order", function=functools.partial(order, unlock=True))])
def test_a_tool_runs_only_on_the_types_that_it_asks_for(tool, arguments, output):
    bot = Bot([call("order", json.dumps(arguments))], "Well.")
    list(StreamingSession(engine_of(bot), tools=[tool]).generate("Go"))
    assert output in bot.seen()[-1][1]


class Counter:
    def __call__(self, n: "int"):
        return n + 1


@pytest.mark.parametrize("function", [Counter(), Counter().__call__])
def test_an_object_or_a_method_has_its_arguments_converted_too(function):
    assert Tool("f", function=function).call({"n": "4"}) == 5


def test_the_calls_of_a_round_run_together():
    meeting = threading.Barrier(2, timeout=5)
    bot = Bot([call("f", "{}"), call("f", "{}")], "Done.")
    list(StreamingSession(engine_of(bot), tools=[Tool("f", function=meeting.wait)]).generate("Go"))
    assert sorted(bot.seen()[-2:]) == [("tool", "0"), ("tool", "1")]


def test_async_tools_share_one_loop_in_which_their_tasks_live_on():
    tasks, go = [], asyncio.Event()

    async def start():
        tasks.append(asyncio.create_task(go.wait()))
        await asyncio.sleep(0)

    async def leave():
        sys.exit()

    async def finish():
        go.set()
        return await tasks[0]

    bot = Bot([call("start", "")], [call("leave", "")], [call("finish", "")], "Done.")
    tools = [Tool(function.__name__, function=function) for function in (start, leave, finish)]
    list(StreamingSession(engine_of(bot), tools=tools).generate("Go"))
    assert bot.seen()[-1] == ("tool", "true")


def test_a_coroutine_that_times_out_is_cancelled():
    cancelled = threading.Event()

    async def hang():
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    bot = Bot([call("f", "{}")], "Sorry.")
    session = StreamingSession(engine_of(bot), Settings(tool_timeout=0.05), tools=[Tool("f", function=hang)])
    list(session.generate("Go"))
    assert cancelled.wait(TIMEOUT) and "timed out" in bot.seen()[-1][1]
    assert session.core.runner.due() is None


@pytest.mark.parametrize("timed_out", [False, True])
def test_a_result_that_comes_after_its_reply_enters_the_history_and_is_told(timed_out):
    release, bot = threading.Event(), Bot([call("f", "{}")], "Sorry.")
    session = StreamingSession(
        engine_of(bot),
        Settings(tool_timeout=0.01 if timed_out else TIMEOUT),
        tools=[Tool("f", function=lambda: release.wait(TIMEOUT) and "Booked.")],
    )
    reply = session.generate("Go")
    pull_to(reply, "tool_call")
    assert next(reply).waits
    list(reply) if timed_out else session.interrupt()
    assert timed_out == ("timed out" in str(session.history))
    release.set()
    until(lambda: session.core.runner.due() == 0)
    list(session.generate("Thanks."))
    assert bot.seen()[-3:] == [("tool", "Booked."), ("system", UNTOLD), ("user", "Thanks.")]


def slow_call(release):
    bot = Bot(["One moment.", call("f", "{}")], "Welcome.", "Booked.")
    tools = (Tool("f", function=lambda: release.wait(TIMEOUT) and "Table 4."),)
    caller = Call(replace(engine_of(bot), tools=tools), Settings(tool_timeout=TIMEOUT))
    caller.get(caller.conversation.say("A table."))
    while not caller.events("step") or caller.events("step")[-1].name != "tool":
        caller.get(caller.conversation.step())
    caller.get(caller.conversation.say("Thank you."))
    return bot, caller.send(silence(2))


def test_a_hands_free_user_hears_of_a_result_that_they_talked_over():
    bot, caller = slow_call(release := threading.Event())
    assert caller.conversation.due() > 0
    release.set()
    until(lambda: caller.conversation.due() == 0)
    caller.send(silence(3))
    assert bot.seen()[-4:] == [
        ("user", "Thank you."),
        ("assistant", "Welcome."),
        ("assistant", ""),
        ("tool", "Table 4."),
    ]
    assert [event.text for event in caller.events("text")] == ["One moment.", "Welcome.", "Booked."]
    assert caller.events("tool_result")[0].output == "Table 4."


def test_a_late_result_does_not_enter_the_next_conversation():
    _, caller = slow_call(release := threading.Event())
    caller.get(caller.conversation.change(StreamingSession.reset))
    release.set()
    assert caller.send(silence(1)).conversation.due() is None and caller.session.history == ()


@pytest.mark.parametrize("same_round", [False, True])
def test_the_words_before_and_after_a_call_do_not_run_together(same_round):
    before, after = ["Checking table 4", call()], ["2 seats", " are free."]
    session = StreamingSession(
        engine_of(Bot(before + after, "") if same_round else Bot(before, after)), tools=[add]
    )
    texts = of_kind(session.generate("Go"), "text")
    assert "".join(event.text for event in texts) == "Checking table 4 2 seats are free."
    assert not session.history[-1].text.startswith(" ")


@pytest.mark.parametrize(
    "results", [["x y " * 1550], ["word " * 600] * 3, ["東京都" * 933], ["z" * 50_000, "4"]]
)
@pytest.mark.parametrize("runs", ["client", "together", "in rounds"])
def test_long_results_are_cut_to_fit_together_and_the_conversation_goes_on(results, runs):
    calls = [call("f", f'{{"n": {n}}}', f"c{n}") for n in range(len(results))]
    bot = Bot(*([[c] for c in calls] if runs == "in rounds" else [calls]), "Fine.")
    tool = Tool("f", function=None if runs == "client" else lambda n: results[n])
    session = StreamingSession(engine_of(bot), tools=[tool])
    events = list(session.generate("Look"))
    if runs == "client":
        for n, result in enumerate(results):
            session.add(Message("tool", result, call_id=f"c{n}"))
        events = list(session.respond())
    assert events[-1].reason == "finished" and "was cut" in of_kind(events, "notice")[0].message
    shown = [text for role, text in bot.seen() if role == "tool"]
    assert all(text[:100] == whole[:100] for text, whole in zip(shown, results, strict=True))
    assert 2000 < len("".join(shown).encode()) < 3300
    assert list(session.generate("hi"))[-1].reason == "finished" and bot.seen()[-1] == ("user", "hi")
    assert [message.text for message in session.history if message.role == "tool"] == results


def test_a_local_model_answers_after_a_long_result(engine):
    history = [Message("user", "Look"), Message("assistant", "", calls=(ToolRequest("c", "f"),))]
    session = StreamingSession(engine, Settings(max_new_tokens=4, max_context=256), history=history)
    session.add(Message("tool", "東京都" * 933, call_id="c"))
    assert of_kind(session.generate("hi"), "text") and 100 < session.length < 256


def test_a_call_too_long_for_the_context_does_not_end_the_conversation():
    bot = Bot([call("f", json.dumps({"a": "x" * 9000}))], "Hello.")
    session = StreamingSession(engine_of(bot), tools=[Tool("f")])
    list(session.generate("Go"))
    assert of_kind(session.generate("hi"), "forgotten") and said(session)[-1] == ("assistant", "Hello.")


@pytest.mark.parametrize("history", [True, False])
@pytest.mark.parametrize("early", [True, False])
def test_a_client_runs_its_own_tool(history, early):
    bot = Bot([call(id="c1")], "Five.")
    session = StreamingSession(engine_of(bot), Settings(history=history), tools=[Tool("add")])
    reply = session.generate("Sum?")
    pull_to(reply, "tool_call")
    rest = [] if early else list(reply) + session.begin_turn()
    assert of_kind(session.add(Message("tool", "5", call_id="c1")), "tool_result")[0].name == "add"
    assert of_kind([*rest, *reply], "end")[0].detail == "tool call"
    list(session.respond(tools=()))
    assert bot.seen() == [("user", "Sum?"), ("assistant", ""), ("tool", "5")]
    assert bot.offered == [["add"], []]


def test_a_late_result_is_shown_with_its_call_where_it_came():
    bot = Bot([call(id="c1")], "Soon.")
    session = StreamingSession(engine_of(bot), tools=[Tool("add")])
    list(session.generate("Sum?"))
    list(session.generate("Well?"))
    assert bot.seen()[2] == ("tool", "There is no result yet.")
    session.add({"role": "tool", "tool_call_id": "c1", "content": "5"})
    list(session.respond())
    assert bot.seen()[1:] == [("user", "Well?"), ("assistant", "Soon."), ("assistant", ""), ("tool", "5")]
    assert bot.asked[-1][-2]["tool_calls"][0]["id"] == "c1"


def test_a_model_that_keeps_calling_is_stopped_and_its_calls_are_told_apart():
    session = StreamingSession(engine_of(Bot([call(id="same")])), tools=[add])
    events = list(session.generate("Go"))
    assert events[-1].reason == "limit" and of_kind(events, "notice")
    assert len({event.call_id for event in of_kind(events, "tool_result")}) == MAX_ROUNDS


def test_eviction_never_parts_a_result_from_its_call():
    bot = Bot(*[[call()], "Five."] * 20)
    session, events = StreamingSession(engine_of(bot), Settings(max_context=500), tools=[add]), []
    for turn in range(20):
        events += session.generate(f"Sum {turn}?")
        assert bot.seen()[-3:] == [("user", f"Sum {turn}?"), ("assistant", ""), ("tool", "5")]
        assert session.history[0].role == "user" and len(session.history) % 4 == 0
    assert of_kind(events, "forgotten")


def test_a_model_without_tools_says_so_once():
    session = StreamingSession(fake_engine(), tools=[add])
    events = [*session.generate("One"), *session.generate("Two")]
    assert ["add" in notice.message for notice in of_kind(events, "notice")] == [True]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([lambda a: a], "docstring"),
        ([add, add], "same name"),
        (["add"], "module:function"),
        ([3], "a function"),
    ],
)
def test_a_tool_that_cannot_be_used_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        load_tools(given)
