from toolkit.models.runtime import run_converter


def test_a_conversion_imports_as_its_caller_does_whatever_the_working_folder_holds(tmp_path, monkeypatch):
    for name in ("installed", "work"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "convert.py").write_text(f"import sys; open(sys.argv[1], 'w').write({name!r})")
    monkeypatch.syspath_prepend(tmp_path / "installed")
    monkeypatch.chdir(tmp_path / "work")
    run_converter("convert", "out.txt")
    assert (tmp_path / "work/out.txt").read_text() == "installed"
