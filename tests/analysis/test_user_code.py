import sys
from importlib import import_module
from types import SimpleNamespace

from toolkit.analysis.user_code import sources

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
