import ast
import json
import re
import runpy
from pathlib import Path

import pytest

from toolkit.generation.eviction import USUAL_TURN

FOLDER = Path(__file__).parents[1] / "notebooks"
each_notebook = pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)


def code_cells(path):
    return [cell for cell in json.loads(path.read_text("utf-8"))["cells"] if cell["cell_type"] == "code"]


def check_output(path):
    cells = code_cells(path)
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert not [output for output in outputs if output["output_type"] == "error"]  # controls catch theirs
    assert any("image/png" in output.get("data", {}) for output in outputs)
    answer = "".join("".join(o.get("text") or o["data"]["text/plain"]) for o in cells[-1]["outputs"])
    assert re.search(r"\d", answer)
    assert not re.search(r"\bnan\b", answer, re.IGNORECASE)


@each_notebook
def test_it_is_stored_with_its_output_small_and_without_local_paths(path):
    check_output(path)
    assert path.stat().st_size < 600_000
    words = re.sub(r"[A-Za-z0-9+/=]{200,}", "", path.read_text("utf-8"))
    assert not re.search(r"/(home|root|tmp|Users|var|work)/|site-packages", words)


@each_notebook
def test_it_imports_from_toolkit_alone(path):
    nodes = list(ast.walk(ast.parse("\n".join("".join(cell["source"]) for cell in code_cells(path)))))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert {name for name in modules if name.startswith("toolkit.")} <= {"toolkit.events", "toolkit.engine"}


def test_the_cache_notebook_draws_the_room_that_eviction_keeps():
    assert f"NEXT_TURN = {USUAL_TURN}\\n" in (FOLDER / "03_cache_growth.ipynb").read_text("utf-8")


@pytest.mark.notebooks
@each_notebook
def test_it_runs_and_answers_its_question(path, tmp_path):
    runpy.run_path(str(FOLDER / "execute.py"))["execute"](path, tmp_path / path.name)
    check_output(tmp_path / path.name)
