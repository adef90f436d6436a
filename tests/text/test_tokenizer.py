import json
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken, Regex, Tokenizer, normalizers, pre_tokenizers
from transformers import AutoTokenizer

from toolkit.errors import InputError
from toolkit.text import tokenizer as module
from toolkit.text.tokenizer import TextDeltaTokenizer

SMOL, GPT2, T5 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2", "google-t5/t5-small"
XLMR, BERT = "FacebookAI/xlm-roberta-base", "google-bert/bert-base-uncased"
PUBLISHED = [SMOL, GPT2, T5, XLMR, BERT, "google-bert/bert-base-cased"]
VARIANTS = ["qwen", "llama3", "digits", "added"]
QWEN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PIECES = [
    *"abIsxZ019.,!?;:'\"-<>|▁#",
    *" " * 8,
    *"\n\r\t\xa0\u3000\u200b\u200d\u0301\u0308\u0600\x00\x1c\x85\ufeff\ufffd´¨ﬁİßΣéक़",
    *"节目主仅你好的一是。，、한\u1112\u1161🦉",
    *["'ll", "'s", "n't", " the", "back", "ground", "438", ",000", "   ", "\r\n", "New", " York", "foo"],
    *["<|im_end|>", "<|endoftext|>", "</s>", "<mask>", "[SEP]", "<extra_id_1>", "<l>", "<r>", "a.b"],
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=40).map("".join)
PROSE = "The birch canoe slid on the smooth planks. It's easy to tell the depth of a well, I'd say. "


@cache
def load(name):
    """A published tokenizer, or GPT-2's vocabulary behind another pipeline."""
    if name in PUBLISHED:
        return AutoTokenizer.from_pretrained(name)
    tokenizer = Tokenizer.from_str(load(GPT2).backend_tokenizer.to_str())
    if name in ("qwen", "llama3"):
        pattern = QWEN if name == "qwen" else QWEN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
        split = pre_tokenizers.Split(Regex(pattern), "isolated")
        bytes_ = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.normalizer = normalizers.NFC()
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, bytes_])
        tokenizer.model.ignore_merges = name == "llama3"
    elif name == "digits":
        steps = [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    elif name == "added":
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
        stripping = [AddedToken("<l>", lstrip=True), AddedToken("<r>", rstrip=True)]
        tokenizer.add_tokens([*stripping, AddedToken("foo", single_word=True), "New York", "a.b", "你好"])
    else:
        tokenizer.normalizer = normalizers.Replace("x y", "z")
    return tokenizer


def whole(tokenizer, text):
    encoded = tokenizer.encode(text, add_special_tokens=False)
    return getattr(encoded, "ids", encoded)


def run(stream, deltas):
    return [id_ for delta in deltas for id_ in stream.push(delta)] + stream.flush()


def assert_exact(tokenizer, text, size):
    stream = TextDeltaTokenizer(tokenizer)
    expected = whole(tokenizer, text)
    assert run(stream, text) == expected
    assert run(stream, [text[i : i + size] for i in range(0, len(text), size)]) == expected
    assert stream.exact and stream.mismatches == stream.forced_cuts == 0


@pytest.mark.parametrize("name", PUBLISHED + VARIANTS)
def test_any_split_gives_the_ids_of_the_whole_text(name):
    tokenizer = load(name)

    @given(TEXTS, st.integers(2, 12))
    def check(text, size):
        assert_exact(tokenizer, text, size)

    check()


@pytest.mark.parametrize("name", PUBLISHED + VARIANTS)
@pytest.mark.parametrize(
    "text",
    [
        "a background",
        "438,000",
        "I'll go, won't you",
        "Bye<|im_end|> </s>[SEP] <mask> <|endoftext|>.",
        "节目主仅仅仅仅仅，你好的一是",
        "a  \n\n  b \t c\u200b d´ e\u0301 ",
        "<r>  x <l> foo, New York a.b",
    ],
)
def test_texts_that_break_simpler_rules(name, text):
    assert_exact(load(name), text, 3)


def test_the_tokenizer_of_a_token_fed_voice(data):
    tokenizer = AutoTokenizer.from_pretrained(data / "moss-realtime")
    assert_exact(tokenizer, PROSE + "".join(PIECES) + " <|audio_pad|>", 5)


def test_han_characters_that_one_token_joins_are_not_cut():
    state = json.loads(load(GPT2).backend_tokenizer.to_str())
    left, right = load(GPT2).tokenize("的一")
    state["model"]["vocab"][left + right] = 60_000
    state["model"]["merges"].append([left, right])
    tokenizer = Tokenizer.from_str(json.dumps(state))
    assert 60_000 in whole(tokenizer, "是的一是")
    assert_exact(tokenizer, "是的一是", 2)


@pytest.mark.parametrize(
    ("name", "text", "pending"),
    [
        (SMOL, "Hello wor", " wor"),
        (SMOL, "Hello,", ","),
        (SMOL, "I'", "I'"),
        (SMOL, "你好世界", "界"),
        (BERT, "你好世界", "界"),
        (T5, "Hello, wor", " wor"),
        (XLMR, "你好世界", "你好世界"),
    ],
)
def test_only_the_text_after_the_last_safe_cut_is_held(name, text, pending):
    stream = TextDeltaTokenizer(load(name))
    assert stream.push(text) == whole(load(name), text.removesuffix(pending))
    assert stream.pending == pending


@pytest.mark.parametrize(("hold_back", "bound"), [(None, 3), (3, 1100)])
@pytest.mark.parametrize("text", [PROSE * 30, "a" * 3000, " " * 3000], ids=["prose", "letters", "spaces"])
def test_work_is_linear(monkeypatch, text, hold_back, bound):
    sizes, encode = [], module._encode
    monkeypatch.setattr(module, "_encode", lambda t, text: sizes.append(len(text)) or encode(t, text))
    step = 1 if hold_back is None else 10
    deltas = [text[i : i + step] for i in range(0, len(text), step)]
    run(TextDeltaTokenizer(load(T5), hold_back=hold_back), deltas)
    assert 0 < (sum(sizes) / len(text) if hold_back is None else max(sizes)) <= bound


@pytest.mark.parametrize("hold_back", [None, 50])
def test_max_pending_forces_a_cut_and_reports_it(hold_back):
    stream, ids, text = TextDeltaTokenizer(load(GPT2), max_pending=16, hold_back=hold_back), [], "ground" * 20
    for char in text:
        ids += stream.push(char)
        assert len(stream.pending) <= 16
    assert load(GPT2).decode(ids + stream.flush()) == text
    assert stream.forced_cuts == len(text) // 17


def test_plain_hold_back_keeps_that_many_ids():
    stream = TextDeltaTokenizer(load(SMOL), hold_back=3)
    assert stream.push("one two three four five") == whole(load(SMOL), "one two")
    assert stream.pending == " three four five"
    assert not stream.exact


def test_plain_hold_back_reports_a_wrong_id_and_keeps_the_text():
    stream = TextDeltaTokenizer(load(SMOL), hold_back=3)
    ids = run(stream, ["Bye<|im_end|", ">"])
    assert stream.mismatches == 1
    assert load(SMOL).decode(ids) == "Bye<|im_end|>"


@given(TEXTS, st.integers(0, 4))
def test_plain_hold_back_never_loses_text(text, count):
    assert load(GPT2).decode(run(TextDeltaTokenizer(load(GPT2), hold_back=count), text * 2)) == text * 2


def test_an_unknown_pipeline_warns_and_holds_back():
    with pytest.warns(UserWarning, match="No exact cut rule"):
        stream = TextDeltaTokenizer(load("unknown"))
    text = (PROSE + "x y ") * 4
    assert run(stream, text) == whole(load("unknown"), text)
    assert not stream.exact and stream.mismatches == stream.forced_cuts == 0


def test_bad_input_is_refused_and_nothing_is_lost():
    stream = TextDeltaTokenizer(load(GPT2))
    stream.push("back")
    for bad in (b"x", None, "\ud83e"):
        with pytest.raises(InputError):
            stream.push(bad)
    assert run(stream, ["", "ground"]) == whole(load(GPT2), "background")
    with pytest.raises(InputError, match="hold_back"):
        TextDeltaTokenizer(load(GPT2), hold_back=-1)
    with pytest.raises(InputError, match="tokenizers library"):
        TextDeltaTokenizer("gpt2")
