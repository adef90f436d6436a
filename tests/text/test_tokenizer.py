import json
import random
import unicodedata
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken, Regex, Tokenizer, models, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre
from transformers import AutoTokenizer

from toolkit.errors import InputError
from toolkit.text import cuts
from toolkit.text import tokenizer as module
from toolkit.text.tokenizer import TextDeltaTokenizer

SMOL, GPT2, T5 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2", "google-t5/t5-small"
XLMR, BERT = "FacebookAI/xlm-roberta-base", "google-bert/bert-base-uncased"
GRANITE = "ibm-granite/granite-4.0-350m"
PUBLISHED = [SMOL, GPT2, GRANITE, T5, XLMR, BERT]
PIECES = [
    *"abIsxZ019.,!?;:'\"-<>|▁#/",
    *" " * 8,
    *"\n\r\t\xa0\u3000\u200b\u200d\u0301\u0308\u0338\u0600\x00\x1c\x85\ufeff\ufffd´¨ﬁİßΣéक़",
    *"节目主仅你好的一是。，、한\u1112\u1161か🦉",
    *["'ll", "'s", "n't", " the", "back", "ground", "438", ",000", "   ", "\r\n", "New", " York", "foo"],
    *["<|im_end|>", "<|endoftext|>", "<|end_of_text|>", "</s>", "<mask>", "[SEP]", "<l>", "<r>", "a.b"],
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=40).map("".join)
PROSE = "The birch canoe slid on the smooth planks. It's easy to tell the depth of a well, I'd say. "

ENDINGS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD, UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
REST = rf" ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{SPACES}"
QWEN = rf"{ENDINGS}|{LEAD}\p{{L}}+|\p{{N}}|{REST.replace('/', '')}"
GPT4O = rf"{LEAD}{UPPER}*{LOWER}+{ENDINGS}?|{LEAD}{UPPER}+{LOWER}*{ENDINGS}?|\p{{N}}{{1,3}}|{REST}"
DEEPSEEK = (
    r"\p{N}{1,3}",
    "[一-龥\u3040-ゟ゠-ヿ]+",
    r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|" + SPACES,
)
UNDERLINE = norm.Replace(" ", "▁")


def split(*patterns, behavior="isolated"):
    return [*(pre.Split(Regex(p), behavior) for p in patterns), pre.ByteLevel(False, use_regex=False)]


SHAPES = {  # normalisers, pre-tokenizers, and options of BPE
    "qwen": ([norm.NFC()], split(QWEN), {}),
    "llama 3": ([], split(QWEN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")), {"ignore_merges": True}),
    "gpt-4o": ([], split(GPT4O), {"ignore_merges": True}),
    "gpt-4o, merges only": ([], split(GPT4O), {}),
    "tekken": ([], split(GPT4O.replace(f"{ENDINGS}?", "").replace("{1,3}", "")), {"ignore_merges": True}),
    "deepseek": ([], split(*DEEPSEEK), {}),
    "llama 2": ([norm.Prepend("▁"), UNDERLINE], [], {"byte_fallback": True}),
    "mistral": ([], [pre.Metaspace(prepend_scheme="first", split=False)], {"byte_fallback": True}),
    "gemma": ([UNDERLINE], [pre.Split(" ", "merged_with_previous")], {"byte_fallback": True}),
    "unknowns fuse": ([norm.NFKC(), norm.Strip(), norm.Replace(Regex(" {2,}"), "▁")], [pre.Metaspace()], {}),
    "prefix space": ([], [pre.Digits(True), pre.Punctuation("contiguous"), pre.ByteLevel()], {}),
    "word ends": ([norm.Lowercase()], [pre.Whitespace()], {"end_of_word_suffix": "</w>"}),
    "looks ahead": ([], split(r"\p{L}++|\d{2}(?= )|\s+$|\p{P}(?!\p{L})|\s", behavior="merged_with_next"), {}),
    "lines": ([norm.Replace("x y", "z")], split(r"[^\n]+|\n+"), {}),
}


@cache
def load(name):
    """A published tokenizer, or a small one of some shape. Some of its tokens span words, as a trap."""
    if name in PUBLISHED:
        return AutoTokenizer.from_pretrained(name)
    normalisers, splitters, options = SHAPES[name]
    byte_level = any(isinstance(step, pre.ByteLevel) for step in splitters)
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, **options))
    tokenizer.normalizer = norm.Sequence(normalisers)
    tokenizer.pre_tokenizer = pre.ByteLevel(False, use_regex=False) if byte_level else pre.Metaspace()
    draw = random.Random(0)
    corpus = [*PROSE.split(), *("".join(draw.choices(PIECES, k=3)) for _ in range(600))]
    trainer = trainers.BpeTrainer(
        vocab_size=1200,
        special_tokens=["<unk>", "</s>", "<|im_end|>"],
        initial_alphabet=pre.ByteLevel.alphabet() if byte_level else [],
        end_of_word_suffix=options.get("end_of_word_suffix", ""),
    )
    tokenizer.train_from_iterator(corpus, trainer)
    tokenizer.pre_tokenizer = pre.Sequence(splitters)
    state = json.loads(tokenizer.to_str())
    if options.get("byte_fallback"):
        vocabulary = state["model"]["vocab"]
        vocabulary |= {f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(256)}
    tokenizer = Tokenizer.from_str(json.dumps(state))
    stripping = [AddedToken("<l>", lstrip=True), AddedToken("<r>", rstrip=True)]
    tokenizer.add_tokens([*stripping, AddedToken("foo", single_word=True), "New York", "a.b", "你好"])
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


@pytest.mark.parametrize("name", [*PUBLISHED, *SHAPES])
def test_any_split_gives_the_ids_of_the_whole_text(name):
    tokenizer = load(name)

    @given(TEXTS, st.integers(2, 12))
    def check(text, size):
        assert_exact(tokenizer, text, size)

    check()


@pytest.mark.parametrize("name", [*PUBLISHED, *SHAPES])
def test_texts_that_break_simpler_rules(name):
    for text in (
        "a background of 438,000 and 1234567",
        "I'll go, won't you? x你好Ab",
        "Bye<|im_end|> </s>[SEP] <mask> <|endoftext|>. </s>\u0338 x",
        "节目主仅仅仅仅仅，你好的一是",
        "a  \n\n  b \t c\u200b d´ e\u0301 1<\u0338 \r\nx y \u1112\u1161\u11ab,",
        "<r>  x <l> foo, New York a.b foo好",
    ):
        assert_exact(load(name), text, 3)


@pytest.mark.parametrize("name", ["qwen", "gpt-4o", "tekken", "deepseek", "llama 2", "mistral", "gemma"])
def test_prose_is_released_word_by_word(name):
    stream = TextDeltaTokenizer(load(name))
    for word in PROSE.split()[:9]:
        stream.push(f" {word}")
        assert f" {word}".endswith(stream.pending)


def test_what_the_rule_assumes_of_unicode():
    decomposed = (unicodedata.decomposition(chr(code)).split() for code in range(0x20000))
    pairs = [[chr(int(x, 16)) for x in pair] for pair in decomposed if len(pair) == 2 and "<" not in pair[0]]
    assert len(pairs) > 1000
    assert not any(cuts._NEVER_COMPOSED.match(first) or not cuts._is_attached(mark) for first, mark in pairs)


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
        (SMOL, "I'l", "'l"),
        (SMOL, "你好世界", "界"),
        (GRANITE, "It costs 12345", " 12345"),
        (GRANITE, "It costs 12345.", "."),
        (GRANITE, "यह है ", " "),
        (BERT, "你好世界", "界"),
        (T5, "Hello, wor", " wor"),
        (XLMR, "你好世界", "你好世界"),
    ],
)
def test_only_the_text_after_the_last_safe_cut_is_held(name, text, pending):
    stream = TextDeltaTokenizer(load(name))
    assert stream.push(text) == whole(load(name), text.removesuffix(pending))
    assert stream.pending == pending


@pytest.mark.parametrize(("hold_back", "bound"), [(None, 2 * cuts.CONTEXT + 1), (3, 1100)])
@pytest.mark.parametrize("text", [PROSE * 30, "a" * 3000, " " * 3000], ids=["prose", "letters", "spaces"])
def test_work_is_linear(monkeypatch, text, hold_back, bound):
    sizes, encode = [], module.encode
    monkeypatch.setattr(module, "encode", lambda t, text: sizes.append(len(text)) or encode(t, text))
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


@pytest.mark.parametrize(
    "step",
    [
        *(
            pre.Split(Regex(p), "isolated")
            for p in (r"(?<=x y) |\w+", r"\b\w+", r"\w+?", r"(?i:ss)|\w+", ".{1,4}")
        ),
        pre.FixedLength(4),
    ],
)
def test_a_pipeline_without_safe_cuts_warns_and_holds_back(step):
    tokenizer = Tokenizer.from_str(load("qwen").to_str())
    tokenizer.pre_tokenizer = pre.Sequence([step, *split()])
    with pytest.warns(UserWarning, match="No exact cut rule"):
        stream = TextDeltaTokenizer(tokenizer)
    assert run(stream, "The birch canoe slid.") == whole(tokenizer, "The birch canoe slid.")
    assert not stream.exact and stream.mismatches == stream.forced_cuts == 0


def test_a_token_that_starts_among_bytes_that_fall_back_is_not_cut():
    tokens = [*(f"<0x{byte:02X}>" for byte in range(256)), *"xĦĢ", "Ģx", "ĦĢ"]  # U+1100 is áĦĢ
    vocabulary = {token: i for i, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("Ģ", "x"), ("Ħ", "Ģ")], byte_fallback=True))
    tokenizer.pre_tokenizer = pre.Sequence(split())
    assert_exact(tokenizer, "\u1100x", 2)


def test_a_sign_before_a_letter_can_change_how_its_mark_is_normalised():
    tokenizer = Tokenizer(models.BPE({"\u0301": 0, " ": 1, "\u0301 ": 2, "é": 3, "e": 4}, [("\u0301", " ")]))
    tokenizer.normalizer = load(T5).backend_tokenizer.normalizer
    assert_exact(tokenizer, "\u0600e\u0301 ", 2)


def test_a_vocabulary_that_is_replaced_is_read_again():
    tokenizer = Tokenizer(models.BPE())
    for pair in ("ab", "ba"):
        tokenizer.model = models.BPE({token: i for i, token in enumerate([*"abhe", pair])}, [tuple(pair)])
        assert_exact(tokenizer, "abba", 2)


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
