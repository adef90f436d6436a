import sys
from importlib import import_module
from types import SimpleNamespace

from toolkit.analysis.user_code import fingerprints, sources

SENT = {
    "shipped_part.py": "import json, shipped_kit.a\ndef make():\n    from shipped_late import value",
    "shipped_late.py": "import shipped_part\nfrom shipped_plain import inner\nvalue = 1",
    "shipped_kit/__init__.py": "",
    "shipped_kit/a.py": "from . import b\nfrom .deep.c import *",
    "shipped_kit/b.py": "",
    "shipped_kit/deep/c.py": "from .. import b",
    "shipped_plain/inner.py": "",
}
KEPT = ("keys.py", "shipped_kit/private.py", "other/__init__.py", "shipped_plain/notes.py")


def test_only_what_a_factory_imports_is_sent(tmp_path, monkeypatch):
    for name, text in (SENT | dict.fromkeys(KEPT, "") | {"script.py": "import shipped_late"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    make = import_module("shipped_part").make
    monkeypatch.setitem(sys.modules, "__main__", SimpleNamespace(__file__=tmp_path / "script.py"))
    for given in ("shipped_part:make", make, type("InTheScript", (), {"__module__": "__main__"})()):
        assert {name: text.decode() for name, text in sources([given, "json:loads", 3]).items()} == SENT


def test_what_a_notebook_defines_is_known_by_its_code_and_the_constants_that_it_uses():
    def digest(cell):
        exec(cell, names := {"__name__": "__main__"})
        return fingerprints([names["Judge"]()])["Judge"]

    cell = "LIMIT = 3\ndef short(w): return len(w) < LIMIT\n"
    cell += "class Judge:\n def finished(self, w): return short(w)"
    assert digest(cell) == digest(f"unused = 1\n{cell}")
    assert digest(cell) not in (digest(cell.replace("3", "4")), digest(cell.replace("<", ">")))
