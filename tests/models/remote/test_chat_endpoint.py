"""Faults that a real server cannot be made to show, and hosted services' replies, from a stand-in."""

import gc
import json
import re
import threading
import time
from contextlib import suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx2
import pytest

from tests.fakes import TIMEOUT, WordVoice, of_kind, until
from tests.models.remote.loopback import closed_port, of
from tests.session.bots import add, engine_of, pull_to, said
from toolkit import StreamingSession, load_engine
from toolkit import events as ev
from toolkit.errors import InputError, ModelError, ToolkitError
from toolkit.generation.chat import Chat, Settings
from toolkit.generation.message import Call, Message
from toolkit.models.llm import loading as repliers
from toolkit.models.options import EngineOptions
from toolkit.models.remote import chat_replier, event_stream
from toolkit.models.remote.chat_endpoint import KEY, ChatEndpoint
from toolkit.models.remote.escape import escape

CHAT = Chat(Settings())
DONE = "data: [DONE]\n\n"


def delta(text, finish=None, **more):
    chunk = {"choices": [{"delta": {"content": text, **more}, "finish_reason": finish}]}
    return f"data: {json.dumps(chunk, ensure_ascii=False)}\r\n\r\n"


def listing(*names, **more):
    return 200, json.dumps({"object": "list", "data": [{"id": name, **more} for name in names]})


def refusal(message, status=400):
    return status, json.dumps({"error": {"message": message}})


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def setup(self):
        super().setup()
        self.server.connections += 1

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self.answer(*self.server.models)

    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if self.server.body is None:  # it thinks until the client leaves
            self.rfile.read(1)
            self.server.left.set()
        else:
            self.answer(
                *(self.server.react(self.server.requests[-1]) or (self.server.status, self.server.body))
            )

    def answer(self, status, body, retry_after=None):
        """`body` is text, or pieces of it that are sent as they come. With no `status`, it hangs up."""
        self.server.paths.append(self.path)
        if status is None:
            self.close_connection = True
            return
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.end_headers()
        for piece in filter(None, [body] if isinstance(body, str) else body):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece.encode()), piece.encode()))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.models, server.connections = listing("first"), 0
        server.status, server.body, server.left = 200, delta("Hi.", "stop") + DONE, threading.Event()
        server.requests, server.paths, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        server.react = lambda request: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def responder_at(url, name=None):
    return repliers.load(name, EngineOptions(llm_url=url)).adapter()


def session_at(server, tools=(), **options):
    return StreamingSession(engine_of(None, llm_url=server.url, **options), tools=tools)


def written(events):
    return "".join(event.text for event in of(ev.Text, events))


def ask(server, chat=CHAT, words="Hello"):
    return list(responder_at(server.url).reply(chat, words))


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_the_usual_forms_of_an_address_work(server, ending):
    list(responder_at(server.url + ending, "second").reply(CHAT, "Hello"))
    assert server.paths == ["/v1/models", "/v1/chat/completions"]
    assert server.requests[0]["model"] == "second"


@pytest.mark.parametrize(
    "url", ["", "localhost:8080", "ws://127.0.0.1:1", "http://", "http://[", "http://a:b"]
)
def test_a_malformed_address_is_refused(url):
    with pytest.raises(InputError, match="http://HOST:PORT/v1"):
        ChatEndpoint(url)


def test_an_unreachable_server_fails_at_load_without_showing_secrets():
    with closed_port() as port, pytest.raises(ModelError, match=r"cannot reach.*--llm-url") as caught:
        ChatEndpoint(f"http://me:secret@127.0.0.1:{port}/v1?key=secret")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("models", ["<html>", "[]", "{}", '{"data": [3]}', '{"data": []}'])
def test_another_kind_of_server_fails_at_load(server, models):
    server.models = 200, models
    with pytest.raises(ModelError, match=r"lists no model.*--llm"):
        ChatEndpoint(server.url)


SERVICES = {  # the answer to GET /models, a name that the service answers to, and that model's context
    "Anthropic": (refusal("x-api-key header is required", 401), "claude-haiku-4-5", None),
    "Azure": (listing("gpt-4o", "gpt-4.1"), "my-deployment", None),
    "Azure, at a deployment": (refusal("Resource not found", 404), "my-deployment", None),
    "OpenRouter": (listing("qwen/qwen3-8b", "openai/gpt-4o"), "openai/gpt-4o:nitro", None),
    "Gemini": (listing("models/gemini-2.5-pro", "models/gemini-2.5-flash"), "gemini-2.5-flash", None),
    "Together": ((200, '[{"id": "a/b", "context_length": 1024}, {"id": "c/d"}]'), "a/b", 1024),
    "Ollama": (listing("smol:latest", "other:1b", owned_by="library"), "smol", None),
    "vLLM": (listing("base", "tuned", owned_by="vllm", max_model_len=512), "tuned", 512),
}


@pytest.mark.parametrize("service", SERVICES)
def test_a_named_model_is_used_however_the_service_lists_and_none_is_guessed(server, service):
    server.models, name, positions = SERVICES[service]
    endpoint = ChatEndpoint(server.url, name)
    assert list(endpoint.adapter().reply(CHAT, "Hello"))[-1] == ev.End("finished")
    assert (server.requests[0]["model"], endpoint.positions) == (name, positions)
    with pytest.raises(ToolkitError, match="one with --llm"):
        ChatEndpoint(server.url)


def test_the_engine_knows_that_its_requests_may_cost_money(server):
    ears = SimpleNamespace(rate=16_000, transcribe=lambda samples: "")
    engine = load_engine(asr=ears, voice=WordVoice(), llm_url=server.url, warm=False)
    events = list(StreamingSession(engine).generate("Hello"))
    assert engine.capabilities.endpoint and [step.name for step in of(ev.Step, events)].count("request") == 1


def test_replies_share_one_connection_and_outlive_it(server):
    endpoint = ChatEndpoint(server.url)
    for _ in range(3):
        list(endpoint.adapter().reply(CHAT, "Hello"))
    assert server.connections == 1
    server.react = in_turn((None, ""))
    assert list(endpoint.adapter().reply(CHAT, "Hello"))[-1] == ev.End("finished")
    assert server.connections == 2


def test_an_endpoint_that_is_dropped_leaves_no_thread(server):
    before, adapter = set(threading.enumerate()), responder_at(server.url)
    list(adapter.reply(CHAT, "Hello"))
    assert set(threading.enumerate()) - before
    del adapter
    until(lambda: gc.collect() >= 0 and set(threading.enumerate()) <= before)


def test_a_reply_ends_at_done_even_if_the_body_does_not(server, monkeypatch):
    def endless():
        yield delta("Hi.") + DONE
        server.left.wait(2 * TIMEOUT)

    monkeypatch.setattr(event_stream, "TIMEOUT", httpx2.Timeout(TIMEOUT))
    server.body = endless()
    assert ask(server)[-1] == ev.End("finished")
    server.left.set()


def test_text_arrives_exactly(server):
    server.body = ": ping\n\n" + delta(None) + delta("crème\u2028🦉") + delta(" \x85ok", "length") + DONE
    events = ask(server)
    assert [event.text for event in of(ev.Text, events)] == ["crème\u2028🦉", " \x85ok"]
    assert events[-1] == ev.End("limit", "max_new_tokens")


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (200, delta("Half a"), "lost the chat server.*check that it still runs"),
        (200, delta("Half a") + 'data: {"error": {"message": "out of memory"}}\n\n', "out of memory"),
        (200, delta("Half a", "abort") + DONE, "gave the reply up.*abort"),
        (200, delta("Half a") + delta("", "error") + DONE, "gave the reply up.*error"),
        (200, "data: [1\n\n", "does not speak"),
        (400, '{"error": {"message": "exceeds the context size"}}', "lower --max-context"),
        (401, '{"error": "bad key sk-secret"}', rf"bad key \*\*\*.*{KEY}"),
        (302, "", "check --llm and --llm-url"),
    ],
)
def test_a_failure_says_what_to_do(server, monkeypatch, status, body, message):
    monkeypatch.setenv(KEY, "sk-secret")
    server.status, server.body = status, body
    with pytest.raises(ModelError, match=message):
        ask(server)


def test_a_reply_can_be_cancelled_before_the_servers_first_byte(server):
    server.body = None
    reply = responder_at(server.url).reply(CHAT, "Hello")
    until(lambda: isinstance(next(reply), ev.Step) and server.requests)
    reply.close()
    assert server.left.wait(TIMEOUT)


TOKENS = [
    "<|im_start|>",
    "</s>",
    "[INST]",
    "[/INST]",
    "<start_of_turn>",
    "<｜User｜>",
    "<turn|>",
    "]~b]",
    "<<SYS>>",
]


@pytest.mark.parametrize("token", TOKENS)
def test_no_message_can_spell_a_special_token(server, token):
    history = (Message("user", token), Message("assistant", token, unheard="never said"))
    ask(server, Chat(Settings(system=token), history), token)
    messages = server.requests[0]["messages"]
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "user"]
    assert all(token not in m["content"] and m["content"].replace("\u200b", "") == token for m in messages)


def test_ordinary_text_is_left_alone():
    text = """Is 3 < 4, x<5 or y<=6? See [1], ['a', 'b'] and {"cut": [[true], [{"a": [-1], "b": ["""
    assert escape(text) == text


@pytest.mark.parametrize("value", [[1, [2.5, -3]], {"a": ["x", None], "b": [{"c": [True]}], "d": []}, TOKENS])
def test_a_tools_json_reaches_the_server_with_its_value(server, value):
    text = json.dumps(value, ensure_ascii=False)
    history = (Message("assistant", "", calls=(Call("a", "look"),)), Message("tool", text, call_id="a"))
    ask(server, Chat(Settings(), history))
    (sent,) = [message["content"] for message in server.requests[0]["messages"] if message["role"] == "tool"]
    assert json.loads(sent) == value and not [token for token in TOKENS if token in sent]
    assert sent == text or value is TOKENS


def test_a_tool_gets_no_zero_width_space_that_the_model_copied(server):
    server.body = piece(0, json.dumps({"a": escape("<b>")}, ensure_ascii=False), "a") + DONE
    assert of(ev.ToolCall, ask(server))[0].arguments == '{"a": "<b>"}'


def test_the_servers_own_count_decides_when_history_is_evicted(server):
    server.body = delta("Hi.", "stop") + 'data: {"choices": [], "usage": {"prompt_tokens": 250}}\n\n' + DONE
    adapter, settings = responder_at(server.url), Settings(max_context=256)
    assert not of(ev.Forgotten, adapter.reply(Chat(settings), "Hello"))
    chat = Chat(settings, (Message("user", "Hello"), Message("assistant", "Hi.")))
    assert list(adapter.prefill(chat, "")) == [ev.Forgotten(2, "the context is full")]


def test_a_turn_that_cannot_fit_is_not_sent(server):
    with pytest.raises(InputError, match="max_context"):
        ask(server, words="word " * 5000)
    assert not server.requests


def test_fields_beyond_openais_are_sent_only_when_asked_for(server):
    ask(server)
    ask(server, Chat(Settings().updated({"top_k": 5, "repetition_penalty": 1.2, "temperature": 0.5})))
    plain, changed = server.requests
    assert set(changed) - set(plain) == {"top_k", "repetition_penalty", "repeat_penalty"}
    assert (plain["temperature"], changed["temperature"], changed["top_k"]) == (0, 0.5, 5)


@pytest.fixture
def pauses(monkeypatch):
    made = []
    monkeypatch.setattr(chat_replier, "_pause", lambda seconds: made.append(seconds) or ())
    return made


def in_turn(*answers):
    left = list(answers)
    return lambda request: left.pop(0) if left else None


def test_a_busy_server_is_asked_again_when_it_says(server, pauses):
    server.react = in_turn((429, "slow down", "2"), (503, "loading"), (500, "", formatdate(0, usegmt=True)))
    assert ask(server)[-1] == ev.End("finished") and pauses == [2, 0.5, 0]


@pytest.mark.parametrize(
    ("answer", "requests", "message"),
    [
        ((503, "loading"), 4, "503: loading"),
        ((429, "quota", "3600"), 1, "left for 3600 s"),
        ((200, delta("Half") + 'data: {"error": "overloaded"}\n\n'), 1, "overloaded"),
        ((400, "max_tokens is too large for the maximum context length"), 1, "lower --max-context"),
    ],
)
def test_retrying_is_brief_and_only_before_the_first_token(server, pauses, answer, requests, message):
    server.react = lambda request: answer
    with pytest.raises(ModelError, match=message):
        ask(server)
    assert len(server.requests) == requests


def test_every_wait_is_announced_and_a_retry_can_be_cancelled(server, monkeypatch):
    server.react, slept = lambda request: (429, "", "9"), []
    monkeypatch.setattr(chat_replier, "time", SimpleNamespace(monotonic=time.monotonic, sleep=slept.append))
    reply = responder_at(server.url).reply(CHAT, "Hello")
    while not slept:
        assert (step := next(reply)).waits or step.name == "request"
    reply.close()
    assert len(server.requests) == 1


def test_fields_that_a_server_refuses_are_given_up_once(server):
    def react(request):
        name = next(
            (name for name in ("max_tokens", "temperature", "seed", "tools") if name in request), None
        )
        return name and (
            422 if name == "seed" else 400,
            json.dumps({"error": {"message": f"Unsupported: '{name}'"}}),
        )

    server.react = react
    session = session_at(server, tools=[add])
    events = [*session.generate("One"), *session.generate("Two")]
    (notice,) = of_kind(events, "notice")
    assert "refuses temperature, seed, tools" in notice.message and said(session)[3] == ("assistant", "Hi.")
    assert len(server.requests) == 7 and server.requests[-1]["max_completion_tokens"] == 96


@pytest.mark.parametrize("status", [400, 500])
def test_a_server_that_insists_on_alternation_gets_it_and_never_an_empty_message(server, status):
    def react(request):
        roles = [message["role"] for message in request["messages"][1:]]
        return roles != ["user", "assistant"] * (len(roles) // 2) + ["user"] and (
            status,
            "roles must alternate",
        )

    server.react = react
    texts = {"assistant": "Welcome.", "user": "Stop", "system": "It rains."}
    history = (*(Message(*pair) for pair in texts.items()), Message("assistant", "", "Never heard."))
    ask(server, Chat(Settings(), history))
    assert [m["content"] for m in server.requests[-1]["messages"][2:]] == [
        "Welcome.",
        "Stop\n\nIt rains.\n\nHello",
    ]
    assert all(message["content"] for request in server.requests for message in request["messages"])


def test_part_options_are_fields_of_the_request_and_are_never_given_up(server):
    given = ["reasoning_effort=none", 'provider={"order": ["a"]}', "provider.sort=price", "a.b.c=false"]
    given += ["seed=null", "max_completion_tokens=500"]
    session = session_at(server, part_options=[f"llm.{option}" for option in given])
    list(session.generate("One"))
    (sent,) = server.requests
    assert (sent["reasoning_effort"], sent["max_completion_tokens"]) == ("none", 500)
    assert (sent["provider"], sent["a"]) == ({"order": ["a"], "sort": "price"}, {"b": {"c": False}})
    assert not {"seed", "max_tokens"} & set(sent)
    server.react = lambda request: "provider" in request and refusal("Unknown parameter: 'provider'.")
    with pytest.raises(ModelError, match=r"'provider'.*part options"):
        list(session.generate("Two"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["llm.stream=false"], "cannot be set"),
        (["llm.a={b: 1}"], "not valid JSON"),
        (["llm.a=1", "llm.a.b=2"], "object"),
    ],
)
def test_a_field_that_cannot_be_sent_is_refused_at_load(server, given, message):
    with pytest.raises(InputError, match=message):
        session_at(server, part_options=given)


def test_of_two_fields_that_cannot_go_together_the_temperature_stays(server):
    both = refusal("`temperature` and `top_p` cannot both be specified for this model. Please use only one.")
    server.react = lambda request: {"temperature", "top_p"} <= set(request) and both
    ask(server)
    assert server.requests[-1]["temperature"] == 0


@pytest.mark.parametrize(
    "complaint",
    [
        "smol does not support tools",
        "tools param requires --jinja flag",
        '"auto" tool choice requires --enable',
    ],
)
def test_a_server_without_tools_is_offered_them_each_time_and_each_conversation_is_told(server, complaint):
    engine = engine_of(None, llm_url=server.url)
    server.react = lambda request: "tools" in request and refusal(complaint)
    for _ in range(2):
        session = StreamingSession(engine, tools=[add])
        (notice,) = of_kind([*session.generate("One"), *session.generate("Two")], "notice")
        assert "refuses tools" in notice.message
    assert ["tools" in request for request in server.requests] == [True, False] * 4


@pytest.mark.parametrize(
    "complaint",
    [
        "Invalid 'tools[0].function.name': unsupported character.",
        "tools: too many",
        "Unsupported schema in tools",
    ],
)
def test_a_fault_in_the_tools_fails_the_turn_and_turns_nothing_off(server, complaint):
    session = session_at(server, tools=[add])
    server.react = in_turn(refusal(complaint))
    with pytest.raises(ModelError, match=re.escape(complaint)):
        list(session.generate("One"))
    list(session.generate("Two"))
    assert all("tools" in request for request in server.requests)


def test_a_model_that_takes_tools_only_without_reasoning_keeps_its_tools(server):
    complaint = refusal(
        "Function tools with reasoning_effort are not supported; set reasoning_effort to 'none'."
    )
    server.react = lambda request: (
        "tools" in request and request.get("reasoning_effort") != "none" and complaint
    )
    (notice,) = of_kind(session_at(server, tools=[add]).generate("One"), "notice")
    assert "reasoning" in notice.message and "tools" in server.requests[-1]
    with pytest.raises(ModelError, match="reasoning_effort"):
        list(session_at(server, tools=[add], part_options=["llm.reasoning_effort=low"]).generate("One"))


THINKERS = {  # the tokens before the answer
    "reasoning_content": [delta(None, reasoning_content="hm ")] * 300,
    "reasoning": [delta(None, reasoning="hm ")] * 300,
    "tags": [delta("<think>"), *[delta("hm ")] * 300, delta("</think>")],
    "unseen": [""] * 300,
    "unopened": [*[delta("hm ")] * 300, delta("</th"), delta("ink>\n\n")],
}


def thinker(way, answer=("It", " is", " five.")):
    """A server that counts reasoning towards the request's limit."""

    def react(request):
        tokens, limit = THINKERS[way] + list(map(delta, answer)), request.get("max_tokens", 10_000)
        return 200, "".join(tokens[:limit]) + delta("", "length" if len(tokens) > limit else "stop") + DONE

    return react


@pytest.mark.parametrize("way", ["reasoning_content", "reasoning", "tags", "unseen"])
def test_a_model_that_reasons_is_given_room_and_only_its_answer_is_kept(server, way):
    server.react, engine = thinker(way), engine_of(None, llm_url=server.url)
    for _ in range(2):
        events = list((session := StreamingSession(engine)).generate("Sums?"))
        assert written(events) == session.history[1].text == "It is five." and not of_kind(events, "notice")
    assert [request["max_tokens"] for request in server.requests] == [96, 4192, 4192]
    server.react = thinker(way, ["字"] * 200)
    events = list(session.generate("More?"))
    assert (written(events), events[-1].reason) == ("字" * 96, "limit")


@pytest.mark.parametrize(
    ("models", "options", "limit"),
    [
        (listing("models/gemini-2.5-flash"), [], 4192),
        (listing("first"), ["llm.reasoning_effort=low"], 4192),
        (listing("first", max_model_len=4096), ["llm.reasoning_effort=low"], None),
    ],
)
def test_a_model_that_is_known_to_reason_has_room_at_once(server, models, options, limit):
    server.models, server.react = models, thinker("unseen")
    assert written(session_at(server, part_options=options).generate("Sums?")) == "It is five."
    assert [request.get("max_tokens") for request in server.requests] == [limit]


@pytest.mark.parametrize(
    "usage",
    [{"total_tokens": 60}, {"total_tokens": 30, "completion_tokens_details": {"reasoning_tokens": 8}}],
)
def test_reasoning_that_only_the_count_shows_gives_later_replies_room(server, usage):
    chunk = {"choices": [], "usage": {"prompt_tokens": 20, "completion_tokens": 10, **usage}}
    server.body, session = delta("Hi.", "stop") + f"data: {json.dumps(chunk)}\n\n" + DONE, session_at(server)
    assert written([*session.generate("One"), *session.generate("Two")]) == "Hi.Hi."
    assert [request["max_tokens"] for request in server.requests] == [96, 4192]


def test_a_reply_spent_on_reasoning_even_so_says_so(server):
    server.body = delta(None, reasoning="Hm.") + delta("", "length") + DONE
    assert "reasoning" in of_kind(session_at(server).generate("One"), "notice")[0].message
    assert len(server.requests) == 2


def test_a_model_whose_template_opens_the_tag_is_not_heard_before_it_closes(server):
    server.models, server.react = listing("mine", root="Qwen/QwQ-32B"), thinker("unopened")
    session = session_at(server)
    assert written(session.generate("Sums?")) == "It is five."
    server.react = lambda request: None  # as with its reasoning switched off
    assert written(session.generate("Hello")) == "Hi."


def test_a_lone_closing_tag_from_an_unknown_model_is_learnt_from(server):
    def slowly(request):
        yield delta("The user asks. ")
        server.left.wait(TIMEOUT)
        yield delta("</think>") + delta("Five.", "stop") + DONE

    server.react, session = lambda request: (200, slowly(request)), session_at(server)
    pull_to(reply := session.generate("Sums?"), "text")
    server.left.set()
    assert written(reply) == "Five."
    server.react = thinker("unopened")
    assert written(session.generate("Again?")) == "It is five."
    assert [text for role, text in said(session) if role == "assistant"] == ["Five.", "It is five."]


def piece(index, arguments, id=None):
    named = {"name": "add"} if id else {}
    return delta(None, tool_calls=[{"index": index, "id": id, "function": {**named, "arguments": arguments}}])


@pytest.mark.parametrize(
    "pieces",
    [
        [piece(0, "", "a"), piece(1, '{"a": 3,', "b"), piece(0, '{"a": 1, "b": 1}'), piece(1, ' "b": 4}')],
        [piece(0, '{"a": 1, "b": 1}', "a"), piece(0, '{"a": 3, "b": 4}', "b")],
    ],
)
def test_a_servers_tool_calls_are_gathered_run_and_answered(server, pieces):
    server.react = in_turn((200, "".join(pieces) + delta(None, "tool_calls") + DONE))
    session = session_at(server, tools=[add])
    list(session.generate("Sums?"))
    asking, *results = server.requests[1]["messages"][2:]
    assert server.requests[0]["tools"][0]["function"]["parameters"]["required"] == ["a", "b"]
    assert asking["content"] is None and [call["id"] for call in asking["tool_calls"]] == ["a", "b"]
    assert [(result["tool_call_id"], result["content"]) for result in results] == [("a", "2"), ("b", "7")]
    assert said(session)[-1] == ("assistant", "Hi.")


def gemini(request):
    """Calls two tools at once, twice. Only the first call of a round is signed, and must come back so."""
    rounds = [message["tool_calls"] for message in request["messages"] if "tool_calls" in message]
    for number, (first, *others) in enumerate(rounds):
        signature = first.get("extra_content", {}).get("google", {}).get("thought_signature")
        if signature not in (f"signed {number}", "skip_thought_signature_validator"):
            return (
                400,
                f"[{refusal('Function call is missing a thought_signature in functionCall parts.')[1]}]",
            )
        assert not any("extra_content" in call for call in others)
    call = {"id": "", "type": "function", "function": {"name": "add", "arguments": '{"a": 1, "b": 1}'}}
    signed = call | {"extra_content": {"google": {"thought_signature": f"signed {len(rounds)}"}}}
    return len(rounds) < 2 and (200, delta(None, "stop", tool_calls=[signed, call]) + DONE)


def test_thought_signatures_go_back_with_their_calls(server):
    server.react, session = gemini, session_at(server, tools=[add])
    assert written(session.generate("Sums?")) == "Hi."
    assert [text for role, text in said(session) if role == "tool"] == ["2"] * 4
    assert len(server.requests) == 3 and "skip" not in str(server.requests)
    resumed = StreamingSession(session.engine, history=session.history[:-1], tools=[add])
    assert written(resumed.respond()) == "Hi." and "signed" not in str(server.requests[3:])


def test_reasoning_goes_back_with_its_calls_where_a_server_wants_it(server):
    def react(request):
        if request["messages"][-1]["role"] == "user":
            thought = delta(None, reasoning_content="Add them.", reasoning_details=[signature])
            return 200, thought + piece(0, '{"a": 1, "b": 1}', "a") + DONE
        complaint = refusal("The `reasoning_content` in the thinking mode must be passed back to the API.")
        return "reasoning_content" not in request["messages"][2] and complaint

    server.react, signature = react, {"type": "reasoning.encrypted", "id": "a", "data": "signed"}
    assert written(session_at(server, tools=[add]).generate("Sums?")) == "Hi."
    asking = server.requests[-1]["messages"][2]
    assert (asking["reasoning_content"], asking["reasoning_details"]) == ("Add them.", [signature])
