from dataclasses import dataclass

import pytest

from toolkit.analysis.setups import Setup, label, shown
from toolkit.analysis.sweep.grid import check_grid, parse_grid, points, read_grid
from toolkit.errors import InputError
from toolkit.models.options import EngineOptions

GRID = {"min_patience": [0.1, 0.25], "draft": [True, False], "language": ["no"], "chunk_frames": [None, 8]}
FILES = {
    "a.toml": 'min_patience = [0.1, 0.25]\ndraft = [true, false]\nlanguage = "no"\n'
    'chunk_frames = ["none", 8]',
    "a.yaml": "Min Patience: [0.1, '0,25']\ndraft:\n  - yes\n  - off\nlanguage: no\nchunk-frames: [null, 8]",
    "a.JSON": '{"minPatience": [0.1, 0.25], "draft": [1, "False"], "language": "no", '
    '"chunk_frames": [null, 8.0]}',
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_sweep_files(tmp_path, name, encoding):
    (tmp_path / name).write_text(FILES[name], encoding, newline="\r\n")
    assert repr(read_grid(tmp_path / name)) == repr(GRID)


def test_flags():
    flags = ["--min-patience=0.1, 0.25,0.1", "draft=true,false", "language=no", "chunk_frames=none,8"]
    assert repr(parse_grid(flags)) == repr(GRID)
    assert parse_grid(['system=["Hi, you", "a=b"]']) == {"system": ["Hi, you", "a=b"]}


def test_every_option_can_be_named_and_reaches_its_owner():
    defaults = Setup().values()
    (point,) = points(check_grid({name: [value] for name, value in defaults.items()}), Setup())
    assert point.setup == Setup()
    setup = Setup().updated({"asr": "x", "top_k": 3, "overlap_frames": 2, "lead": 1.0})
    changed = setup.models.asr, setup.settings.sampling.top_k, setup.settings.chunking.overlap_frames
    assert (*changed, setup.turn_taking.lead) == ("x", 3, 2, 1.0)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.toml", "asr.draft = [true, false]"),
        ("a.yaml", "ASR.draft: [true, false]"),
        ("a.json", '{"asr": {"draft": [true, false]}}'),
    ],
)
def test_a_parts_options_join_those_that_are_fixed(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    base = Setup(EngineOptions(part_options=["voice.speed=2", "asr.draft=false"]))
    for grid in (read_grid(tmp_path / name), parse_grid(["asr.draft=true,false"])):
        on, off = points(grid, base)
        assert [label(on.engine), label(off.engine)] == ["asr.draft=true", "asr.draft=false"]
        assert str(on.setup.models.part_values("asr")["draft"]).lower() == "true"
        assert on.setup.models.part_values("voice") == {"speed": "2"}


def test_objects_are_named_by_their_class_and_need_no_hash():
    @dataclass
    class Ears:
        rate: int

    given = [Ears(8000), Ears(16_000), "mine:Ears"]
    swept = points(check_grid({"asr": given}), Setup())
    assert [point.setup.models.asr for point in swept] == given
    assert [point.values["asr"].rpartition(".")[2] for point in swept] == ["Ears", "Ears(2)", "mine:Ears"]


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("https://bob:SEC@RET@host:80/v1?key=SECRET@x#SECRET", "https://host:80/v1"),
        ("ws://[::1]:80?SECRET", "ws://[::1]:80"),
        ("http://bob:SEC/RET@host/v1", "***"),
        ("http://bob:12/SECRET@host/v1", "***"),
        ("http://bob:SEC?RET@host/v1", "***"),
        ("bob:SECRET@host/v1", "***"),
    ],
)
def test_an_address_is_shown_without_secrets_even_if_it_is_malformed(given, stored):
    assert shown("url", given) == shown("llm_url", given) == stored
    assert (shown("llm.api_key", given), shown("system", given)) == ("***", given)


def test_labels_do_not_depend_on_the_order_of_names():
    assert label({"system": "a b", "draft": True}) == 'draft=true system="a b"'


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["temprature=1"], "did you mean temperature"),
        (["top_k"], "NAME=VALUE"),
        (["top_k=1.5"], "whole number"),
        (["max_context=2.000"], "whole number"),
        (["draft=maybe"], "true or false"),
        (["mode=loud"], "one of text, speech, both"),
        (["lead=soon"], "must be a number"),
        (["ars.draft=true"], "did you mean asr"),
        (["seed=[]"], "no values"),
        (["seed=[1,"], "not a JSON list"),
        (["seed=[[1]]"], "plain values"),
        (["seed=1", "Seed=2"], "given twice"),
    ],
)
def test_bad_flags(flags, cause):
    with pytest.raises(InputError, match=cause):
        parse_grid(flags)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.yaml", "seed: 1\nseed: 2", "given twice"),
        ("a.yaml", "- 1", "must map"),
        ("a.yaml", "seed: [", "line 1"),
        ("a.yaml", "seed: &a [*a]", "recursive"),
        ("a.toml", "seed = ", "Invalid value"),
        ("a.json", "[" * 100_000, "recursion"),
        ("a.ini", "seed=1", "must end in"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_files(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_grid(tmp_path / name)


def test_a_huge_grid_is_refused_before_it_is_built():
    with pytest.raises(InputError, match="1,000,000,000 combinations"):
        points(check_grid(dict.fromkeys(["seed", "top_k", "max_context"], range(1, 1001))), Setup())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("min_patience: [0,25, 0,5]", "commas in line 3"),
        ("max_new_tokens: [1,200, 2,400]", "commas in line 3"),
        ("system: [“Be brief, please”]", "straight quotes in line 3"),
    ],
)
def test_a_yaml_list_that_commas_would_split_wrongly_is_refused(tmp_path, text, cause):
    (path := tmp_path / "grid.yaml").write_text(f"seed: [1,2,3]\ntop_k: [4, 5]\n{text}", "utf-8")
    with pytest.raises(InputError, match=cause):
        read_grid(path)
