"""The Analyse tab, in Chromium. What a report holds is tested in tests/analysis/test_report.py."""

from made_calls import RATE, write

from tests.analysis.calls import staged_call
from tests.web.browsing import ask, download, expect, part
from tests.web.fakes import Other

NAME = "-a $& <b>.jsonl"


def test_a_report_tells_what_the_talk_tab_did_under_its_files_name_in_the_pages_colours(talk):
    page, voice = talk(), Other.info["voice"]
    ask(page, "one")
    part(page, "reset").click()
    page.get_by_text("Settings", exact=True).click()
    page.get_by_label("Seed").fill("7")
    page.keyboard.press("Tab")
    page.locator("[data-id=settings] [name=voice]").select_option(voice)
    expect(part(page, "models")).to_have_text(voice)
    ask(page, "two")
    part(page, "undo").click()
    ask(page, "three")
    cut = download(page, "saveTrace").read_bytes()[:-5]

    page.evaluate("document.body.classList.add('dark')")
    page.get_by_role("tab", name="Analyse").click()
    chooser, report = page.locator("[data-id=file]").last, page.frame_locator("[data-id=report]")
    part(page, "upload").focus()
    chooser.set_input_files({"name": "toolkit.py", "mimeType": "", "buffer": b"print('ran')\n"})
    expect(part(page, "message")).to_contain_text("toolkit.py: it is not a trace")
    chooser.set_input_files({"name": NAME, "mimeType": "", "buffer": cut})
    expect(report.locator("h1")).to_have_text(NAME)
    expect(report.locator(".warning")).to_contain_text("cut off")
    turns, settings = (report.locator(f"h3:text-is('{name}') + div") for name in ("Turns", "Settings used"))
    assert turns.locator("td:first-child").all_inner_texts() == ["1 (reset)", "2 (undone)", "3"]
    assert settings.locator("td").all_inner_texts() == ["1", "own", "seed = 0", "2–3", voice, "seed = 7"]
    expect(report.locator("body")).not_to_contain_text("Transcribe")  # they were typed
    expect(report.locator(".tiles div").first).to_have_text("Turns 3")
    expect(part(page, "upload")).to_be_focused()
    expect(report.locator("body")).to_have_css("background-color", "rgb(26, 26, 26)")


def test_a_recorded_call_is_analysed_with_the_user_on_the_chosen_channel(talk, speak, tmp_path):
    page, staged = talk(), staged_call(speak)
    call = write(tmp_path / "-call.flac", staged.channels[::-1, : round((staged.ends[0] + 1.7) * RATE)])
    page.get_by_role("tab", name="Analyse").click()
    part(page, "channel").select_option("1")
    page.locator("[data-id=file]").last.set_input_files(call)
    report = page.frame_locator("[data-id=report]")
    expect(report.locator("h1")).to_have_text("-call.flac")
    assert 700 < int(report.locator(".tiles div", has_text="p50").locator("b").inner_text()) < 900
