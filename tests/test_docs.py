import re
from pathlib import Path

import pytest
import typer

from toolkit import Settings, cli, save_audio
from toolkit.web.options import ServerOptions
from toolkit.web.server import Server

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, engine, speak, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("toolkit.models.loading.load_engine", lambda *_: engine)
    for name in ("one", "two"):
        save_audio(f"{name}.wav", speak("What is the capital of France?"), 16_000)
    Path("clips.csv").write_text("audio\none.wav\n")
    names = {}
    with Server(engine, ServerOptions(port=0), Settings(max_new_tokens=8), page=False) as server:
        for example in examples(page):
            exec(compile(example.replace(":7860", f":{server.port}"), page.name, "exec"), names)
    if "server" in names:
        names["server"].close()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_flag_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    commands = typer.main.get_command(cli.application()).commands.values()
    flags = [[*p.opts, *p.secondary_opts] for c in commands for p in c.params if p.opts[0].startswith("--")]
    assert [names[0] for names in flags if not any(re.search(rf"{name}\b", manual) for name in names)] == []
