"""The manual is true: its examples run, its links lead somewhere, and its flags are the commands' own.

A page's blocks run in order, in a folder with one.wav, two.wav and clips.csv, beside a server on "port 7860".
`python` and `sh tested` blocks run, and `py` and `sh` blocks do not. One that starts `# NAME.EXT` is saved.
"""

import re
import runpy
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from toolkit import Settings, cli, save_audio
from toolkit.models import loading
from toolkit.models.asr import loading as recognisers
from toolkit.models.llm import loading as repliers
from toolkit.models.options import EngineOptions
from toolkit.models.parts import is_own
from toolkit.models.tts import loading as voices
from toolkit.web.options import ServerOptions
from toolkit.web.server import Server

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAGS = runpy.run_path(str(ROOT / "docs" / "flags.py"))
RUN = ("python", "sh tested")
SAID = {"one.wav": "What is the capital of France?", "two.wav": "And what is the capital of Italy?"}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return re.findall(r"^```([^\n]*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def command_lines(block):
    return [line for line in block.replace("\\\n", " ").splitlines() if shlex.split(line, comments=True)]


def run_command(line):
    """Ours run in this process, where the models are loaded already."""
    program, *arguments = shlex.split(line, comments=True)
    if program != "speech-toolkit" or {"|", ">", "<", "&&"} & set(arguments):
        ours = f'speech-toolkit() {{ {shlex.quote(sys.executable)} -m toolkit "$@"; }}'
        subprocess.run(["bash", "-eo", "pipefail", "-c", f"{ours}\n{line}"], check=True)
        return
    with pytest.raises(SystemExit) as ended:
        cli.main(arguments)
    assert not ended.value.code, line


@pytest.fixture(scope="module")
def _shared_models():
    """Each named model loads once, whichever engines it is a part of."""

    def shared(role, load):
        loaded = {}

        def load_once(given, options):
            if is_own(given):
                return load(given, options)
            alone = replace(
                options, asr=None, llm=None, voice=None, end_of_turn=None, part_options=(), tools=()
            )
            key = repr((given, replace(alone, warm=True), options.part_values(role)))
            if key not in loaded:
                loaded[key] = load(given, options)
            return loaded[key]

        return load_once

    with pytest.MonkeyPatch.context() as patch:
        for role, module in (("asr", recognisers), ("llm", repliers), ("voice", voices)):
            patch.setattr(module, "load", shared(role, module.load))
        yield loading.load_engine(EngineOptions())


@pytest.fixture
def _folder(speak, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name, text in SAID.items():
        save_audio(name, speak(text), 16_000)
    Path("clips.csv").write_text("audio,text\n" + "".join(f"{name},{text}\n" for name, text in SAID.items()))
    yield
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(kind in RUN for kind, _ in blocks(page))],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, _shared_models, _folder):
    names = {}
    with Server(_shared_models, ServerOptions(port=0), Settings(max_new_tokens=8), page=False) as server:
        for kind, block in blocks(page):
            block = block.replace(":7860", f":{server.port}")
            if file := re.match(r"# (\w+\.\w+)\n", block):
                Path(file[1]).write_text(block, "utf-8")
            elif kind == "python":
                exec(compile(block, page.name, "exec"), names)
            elif kind == "sh tested":
                for line in command_lines(block):
                    run_command(line)
    if "server" in names:
        names["server"].close()


@each_page
def test_commands_that_are_not_run_have_real_flags(page):
    commands = FLAGS["commands"]()
    for line in (line for kind, block in blocks(page) if kind == "sh" for line in command_lines(block)):
        if found := re.search(r"(?:speech-toolkit|python -m toolkit) (\w+)([^|#]*)", line):
            known = {name for flag in commands[found[1]] for name in (*flag.opts, *flag.secondary_opts)}
            assert set(re.findall(r" (--[\w-]+)", found[2])) <= known | {"--help"}, line


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_links_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@each_page
def test_examples_import_from_the_package_alone(page):
    modules = set(re.findall(r"^from (toolkit\S*) import", page.read_text("utf-8"), re.MULTILINE))
    assert modules <= {"toolkit", "toolkit.engine", "toolkit.events"}


@each_page
def test_tables_of_flags_are_current(page):
    text = page.read_text("utf-8")
    assert FLAGS["refreshed"](text) == text, "run python docs/flags.py"


def test_every_flag_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    flags = {flag.opts[0] for own in FLAGS["commands"]().values() for flag in own}
    assert [name for name in flags if not re.search(rf"{name}(?![\w-])", manual)] == []


def test_a_flag_means_the_same_in_every_command():
    meanings = {}
    for own in FLAGS["commands"]().values():
        for flag in own:
            meanings.setdefault(flag.opts[0], set()).add(
                (flag.type_descriptor.annotation, flag.multiple, flag.help)
            )
    assert {kind for kind, *_ in meanings.pop("--out")} == {Path}  # of whatever the command makes
    assert {name: found for name, found in meanings.items() if len(found) > 1} == {}
