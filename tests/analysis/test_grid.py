import pytest

from toolkit.analysis.grid import Setup, check_grid, label, parse_grid, points, read_grid
from toolkit.errors import InputError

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
    assert points(check_grid(defaults)) == [defaults]
    setup = Setup().updated({"asr": "x", "top_k": 3, "overlap_frames": 2, "lead": 1.0})
    changed = setup.models.asr, setup.settings.sampling.top_k, setup.settings.chunking.overlap_frames
    assert (*changed, setup.turn_taking.lead) == ("x", 3, 2, 1.0)


def test_labels_do_not_depend_on_the_order_of_names():
    assert label({"system": "a b", "draft": True}) == 'draft=true system="a b"'


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["temprature=1"], "did you mean temperature"),
        (["top_k"], "NAME=VALUE"),
        (["top_k=1.5"], "whole number"),
        (["max_context=2.000"], "without separators"),
        (["draft=maybe"], "true or false"),
        (["mode=loud"], "one of text, speech, both"),
        (["lead=nan"], "must be a number"),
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
        points(check_grid(dict.fromkeys(["seed", "top_k", "max_context"], range(1000))))
