"""What a tab keeps of its conversation when things go wrong, in Chromium."""

import numpy as np

from tests.fakes import RATE, tone, until
from tests.web.browsing import ask, download, expect, part, reach, send, upload
from tests.web.fakes import Caller, parrot_engine
from toolkit import Server, ServerOptions, Snapshot, Trace, load_audio
from toolkit.analysis.trace.inspection import settings_by_turn
from toolkit.web.protocols.channel import Hangup
from toolkit.web.service.recordings import KEPT_AFTER_END, Recordings

LONG = " ".join(f"w{number}" for number in range(400))


def holds(page, *texts):
    expect(page.locator(".bubble")).to_have_text([text for text in texts for _ in ("asked", "answered")])


def drop_connection(server, page):
    for line in list(server.connections._channels):
        line.end(Hangup("idle", "the conversation was idle"))
    expect(part(page, "message")).to_contain_text("idle")


def spoken_seconds(page):
    return round(np.count_nonzero(load_audio(download(page, "saveAudio")) > 0.1) / RATE, 1)


def test_a_conversation_outlives_its_connection_a_reload_and_the_servers_memory(shared, talk):
    page = talk()
    page.get_by_text("Settings", exact=True).click()
    page.get_by_label("Seed").fill("7")
    part(page, "typed").fill("one")
    part(page, "send").dblclick()
    holds(page, "one")
    reach(page, "muted")
    drop_connection(shared, page)
    ask(page, "two")
    page.reload()
    ask(page, "three")
    holds(page, "one", "two", "three")
    assert spoken_seconds(page) == 1.5
    trace = Trace.load(download(page, "saveTrace"))
    used = settings_by_turn(trace.events, trace.meta)
    assert [(row.transcript, used[row.Index]["seed"]) for row in trace.turns().itertuples()] == [
        (text, 7) for text in ("one", "two", "three")
    ]

    drop_connection(shared, page)
    shared.service.recordings = Recordings()  # as after a restart
    saved = download(page, "save")
    part(page, "undo").click()
    holds(page, "one", "two")
    part(page, "reset").click()
    holds(page)
    page.get_by_text("Settings", exact=True).click()
    page.get_by_label("Seed").fill("8")
    page.keyboard.press("Tab")
    page.locator("[data-id=saved]").set_input_files(saved)
    holds(page, "one", "two", "three")
    expect(page.get_by_label("Seed")).to_have_value("7")
    expect(page.locator(".message:visible")).to_have_count(0)
    part(page, "undo").click()
    holds(page, "one", "two")


def test_undo_takes_only_what_is_pending_or_was_refused(shared, talk, tmp_path):
    page = talk()
    for text in ("one", "two"):
        ask(page, text)
    upload(page, tmp_path / "long.wav", tone(60))
    reach(page, "listening")
    part(page, "undo").click()
    reach(page, "muted")
    for dropped in (False, True):
        send(page, "FAIL")
        expect(part(page, "message")).to_contain_text("the model broke")
        reach(page, "muted")
        if dropped:
            drop_connection(shared, page)
        part(page, "undo").click()
        holds(page, "one", "two")
        expect(part(page, "message")).to_have_count(0)
    part(page, "undo").click()
    holds(page, "one")
    assert spoken_seconds(page) == 0.5


def hear_some_of_a_long_reply(page):
    send(page, LONG)
    sounded = "tap.blocks.filter((block) => block.at(-1)).length * 4096"  # samples
    page.wait_for_function(f"{sounded} > 2 * tap.context?.sampleRate")


def heard(page):
    """The words of the last reply that are not struck out. Some must be."""
    expect(page.locator(".reply").last.locator(".unheard")).to_be_visible()
    return page.locator(".reply").last.evaluate("bubble => bubble.firstChild.textContent")


def test_a_server_that_stops_during_a_reply_costs_neither_the_question_nor_the_heard_words(visit):
    with Server(parrot_engine(), ServerOptions(port=0)) as server:
        ask(page := visit(server.url), "one")
        page.evaluate("tap.blocks = []")
        hear_some_of_a_long_reply(page)
    expect(part(page, "message")).to_contain_text("Your conversation is kept")
    assert (words := heard(page)).startswith("w0")
    with Server(parrot_engine(), ServerOptions(port=server.port)):
        part(page, "saveAudio").click()
        expect(part(page, "message")).to_contain_text("server has no sound of this conversation")
        kept = Snapshot.load(download(page, "save")).chat.history
        assert [message.text.strip() for message in kept] == ["one", "one", LONG, words.strip()]
        part(page, "undo").click()
        holds(page, "one")


def test_a_reply_in_progress_is_saved_and_a_lost_socket_marks_its_unheard_words(shared, talk):
    hear_some_of_a_long_reply(page := talk())
    shown = page.locator(".reply").text_content()
    question, reply = Snapshot.load(download(page, "save")).chat.history
    assert question.text == LONG and reply.text.startswith(shown) and not reply.unheard
    reach(page, "speaking")
    drop_connection(shared, page)
    assert heard(page).startswith("w0")
    _, reply = Snapshot.load(download(page, "save")).chat.history
    assert heard(page) == reply.text and page.locator(".unheard").text_content() == reply.unheard


def test_a_system_prompt_that_is_changed_without_a_connection_starts_afresh(shared, talk):
    ask(page := talk(), "one")
    drop_connection(shared, page)
    page.get_by_text("Settings", exact=True).click()
    page.get_by_label("System prompt").fill("Be brief.")
    page.keyboard.press("Tab")
    expect(page.locator(".divider")).to_contain_text("the system prompt changed")
    ask(page, "two")
    saved = download(page, "save")
    assert [message.text.strip() for message in Snapshot.load(saved).chat.history] == ["two", "two"]

    page.get_by_label("System prompt").fill("Be long.")
    page.keyboard.press("Tab")
    chooser = page.locator("[data-id=saved]")
    chooser.set_input_files({"name": "$&.safetensors", "mimeType": "", "buffer": b"?"})
    expect(part(page, "message")).to_contain_text(
        "$&.safetensors: not a readable saved conversation: it is of another kind"
    )
    chooser.set_input_files(saved)  # whose own prompt is no change
    expect(page.get_by_label("System prompt")).to_have_value("Be brief.")
    holds(page, "two")
    part(page, "saveAudio").click()
    expect(part(page, "message")).to_contain_text("server has no sound of this conversation")
    ask(page, "three")
    holds(page, "two", "three")
    assert spoken_seconds(page) == 0.5
    expect(part(page, "message")).to_contain_text("earlier turns are missing")


def test_sound_and_trace_stay_while_the_tab_is_open_whoever_comes_and_goes(shared, talk, http):
    def others_visit():
        for _ in range(KEPT_AFTER_END + 1):
            with Caller(shared, monitor=1) as caller:
                caller.wait("conversation")
        until(lambda: not shared.connections.conversations)

    ask(page := talk(), "one")
    drop_connection(shared, page)
    others_visit()
    assert spoken_seconds(page) == 0.5
    with page.expect_request("**/trace.jsonl") as asked:
        assert Trace.load(download(page, "saveTrace")).turns().transcript.tolist() == ["one"]
    page.goto("about:blank")
    until(lambda: others_visit() or http.get(asked.value.url).status_code == 404)
