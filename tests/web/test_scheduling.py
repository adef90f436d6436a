"""Local models run only inside the server's gate, and a wait on a remote part only outside it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event
from types import SimpleNamespace
from weakref import WeakSet

import numpy as np
import pytest

from tests.fakes import RATE, LoudnessDetector, of_kind, silence, texts, tone, until
from tests.session.bots import Bot, call, engine_of
from tests.web.fakes import Caller
from toolkit import Settings, StreamingSession, Tool, load_engine
from toolkit.models import runtime
from toolkit.parts.cascade import Cascade
from toolkit.parts.hearing import StreamingRecogniser
from toolkit.parts.replying import ReplierModel
from toolkit.parts.speaking import PlainVoice
from toolkit.web.service.scheduler import Scheduler


@pytest.fixture
def inside(monkeypatch):
    """Whether this thread is the one that the gate has let in."""
    own, enter, leave = threading.local(), Scheduler.enter, Scheduler.leave

    def entering(*arguments):
        own.inside = enter(*arguments)
        return own.inside

    def leaving(*arguments):
        own.inside = False
        leave(*arguments)

    monkeypatch.setattr(Scheduler, "enter", entering)
    monkeypatch.setattr(Scheduler, "leave", leaving)
    return lambda: getattr(own, "inside", False)


@pytest.mark.parametrize("then", ["silence", "speech", "text", "interrupt"])
@pytest.mark.parametrize("remote", [False, True])
def test_each_model_runs_in_its_turn_whatever_the_caller_does(serve, inside, remote, then):
    ran = set()

    def noting(name, result):
        return lambda given: ran.add((name, inside())) or result

    ears = StreamingRecogniser(
        SimpleNamespace(rate=RATE, transcribe=noting("asr", "Is it time?")), LoudnessDetector
    )
    model = ReplierModel(SimpleNamespace(reply=noting("llm", "It is."), waits=remote), {"llm": "bot"})
    voice = PlainVoice(SimpleNamespace(rate=RATE, synthesise=noting("voice", tone(0.2))), {"voice": "tone"})
    engine = replace(
        engine_of(Bot()),
        dialogue=lambda: Cascade(ears.turns(), model.adapter()),
        transcriber=ears.transcriber,
        voice=voice,
        capabilities=model.capabilities,
    )
    with Caller(serve(engine)) as caller:
        caller.speak(tone(0.6), silence(0.1))
        if then == "speech":
            caller.speak(tone(0.6))
        elif then == "text":
            caller.tell("text", text="And now?")
        elif then == "interrupt":
            caller.tell("end_turn")
            caller.tell("interrupt")
            caller.speak(tone(0.6))
        caller.speak(silence(3))
        until(lambda: any(name == "voice" for name, _ in ran.copy()))
    assert ran == {("asr", True), ("llm", not remote), ("voice", True)}


@pytest.mark.parametrize("slow", ["chat model", "tool"])
def test_a_caller_who_waits_on_a_remote_part_holds_nobody_up(serve, hold, slow):
    def reply(messages, tools):
        if messages[-1]["content"] != "Slow":
            return "Done."
        return call("wait", "{}") if slow == "tool" else hold.wait() or "Done."

    engine = engine_of(SimpleNamespace(reply=reply, waits=True))
    server = serve(replace(engine, tools=(Tool("wait", function=hold.wait),)))
    with Caller(server) as first, Caller(server) as second:
        first.tell("text", text="Slow")
        until(hold.reached.is_set)
        assert second.ask("Quick") == "Done." and not first.of("text")
        hold.released.set()
        assert first.wait("reply_end")["reason"] == "finished"


def test_a_second_lane_answers_while_a_local_step_is_stuck(serve, hold):
    def reply(messages, tools):
        return (hold.wait() if messages[-1]["content"] == "Slow" else None) or "Done."

    server = serve(engine_of(SimpleNamespace(reply=reply)), lanes=2)
    with Caller(server) as first, Caller(server) as second:
        first.tell("text", text="Slow")
        until(hold.reached.is_set)
        assert second.ask("Quick") == "Done." and not first.of("text")


def test_the_default_engine_hears_and_says_the_same_side_by_side(engine, speak):
    def turn(samples):
        with StreamingSession(engine, Settings(max_new_tokens=8).updated({"seed": 1})) as session:
            session.feed_audio(samples, RATE)
            audio = np.concatenate([event.samples for event in of_kind(session.generate(), "audio")])
            return texts(session), audio.tobytes()

    questions = [speak(text) for text in ("Why is the sea salty?", "Name a tall animal.", "Who are you?")]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(turn, questions)) == list(map(turn, questions))


@pytest.mark.parametrize(
    ("cores", "chosen", "lanes"), [(1, "", 1), (2, "", 2), (6, "", 2), (16, "", 4), (8, "1", 1)]
)
def test_there_are_as_many_lanes_as_the_cores_can_serve(monkeypatch, cores, chosen, lanes):
    monkeypatch.setenv("TOOLKIT_THREADS", chosen)
    monkeypatch.setattr(runtime, "_cores", lambda: cores)
    assert runtime.default_lanes() == lanes


def test_only_parts_that_are_known_to_be_thread_safe_run_side_by_side(engine):
    assert engine.capabilities.parallel
    own = load_engine("fast", asr=SimpleNamespace(rate=RATE, transcribe=str), llm=Bot(), voice="none")
    assert not own.capabilities.parallel and own.voice is None


def test_a_conversation_says_the_same_when_its_steps_share_the_cores(monkeypatch):
    monkeypatch.setenv("TOOLKIT_THREADS", "2")
    monkeypatch.setattr(runtime, "_graphs", WeakSet())
    engine = load_engine("fast", asr=SimpleNamespace(rate=RATE, transcribe=str), voice="none", warm=False)
    (graph,) = (graph for graph in runtime._graphs if "keep" in graph.inputs)
    scheduler, me, other, threads = Scheduler(2), Event(), Event(), set()
    alone, beside = (StreamingSession(engine, Settings(max_new_tokens=8)) for _ in range(2))
    list(alone.generate("Who are you?"))
    runtime.share_cores(2)
    for step, _ in enumerate(beside.generate("Who are you?")):
        scheduler.leave(me)
        scheduler.leave(other) if step % 2 else scheduler.enter(other, 0)
        scheduler.enter(me, 0)
        threads.add(graph.session.get_session_options().intra_op_num_threads)
    runtime.SHARING.set(False)
    assert threads == {1, 2} and texts(beside) == texts(alone)
