from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models
from transformers import AutoTokenizer

from toolkit.errors import InputError
from toolkit.text.detokenizer import TextDeltaDecoder

SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
NAMES = [SMOL, GPT2, "google-t5/t5-small", "google-bert/bert-base-uncased", "byte-fallback"]
PIECES = [
    *"é你🦉\ufffd .,'?\n",
    "\ufffd" * 9,
    " ' ",
    " n't",
    " 've",
    " a",
    "word",
    "<|im_end|>",
    "</s>",
    "[SEP]",
]


@cache
def load(name):
    if name != "byte-fallback":
        return AutoTokenizer.from_pretrained(name)
    tokens = [*(f"<0x{byte:02X}>" for byte in range(256)), *"▁aword\ufffd"]  # as in Llama 2 and Gemma
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, [], byte_fallback=True))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    tokenizer.decoder = decoders.Sequence(steps)
    tokenizer.add_special_tokens(["</s>"])
    return tokenizer


def encode(tokenizer, text):
    encoded = tokenizer.encode(text, add_special_tokens=False)
    return getattr(encoded, "ids", encoded)


def byte_ids(text):
    """GPT-2 ids for a text, a byte a token."""
    tokens = load(GPT2).tokenize(text)
    return load(GPT2).convert_tokens_to_ids(list("".join(tokens)))


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_any_split_gives_the_whole_text(name, skip):
    tokenizer = load(name)
    decoder = TextDeltaDecoder(tokenizer, skip_special_tokens=skip)
    stray = st.lists(st.integers(0, 300) | st.integers(0, 60_000), max_size=12)
    runs = st.sampled_from([encode(tokenizer, piece) for piece in PIECES]) | stray

    @given(st.lists(runs, max_size=16), st.integers(1, 5))
    def check(runs, size):
        ids = [id_ for run in runs for id_ in run]
        text = "".join(decoder.push(ids[i : i + size]) for i in range(0, len(ids), size)) + decoder.flush()
        assert text == tokenizer.decode(ids, skip_special_tokens=skip)

    check()


def test_a_byte_a_token_gives_whole_characters():
    decoder = TextDeltaDecoder(load(GPT2).backend_tokenizer)
    pieces = [decoder.push([id_]) for id_ in byte_ids("crème 🦉你")]
    assert [piece for piece in pieces if piece] == list("crème 🦉你")


def test_a_real_replacement_character_does_not_stall():
    decoder = TextDeltaDecoder(load(SMOL))
    pieces = [decoder.push(encode(load(SMOL), text)) for text in ("left", "\ufffd", " right")]
    assert "".join(pieces) == "left\ufffd right"


def test_flush_shows_an_unfinished_character_and_starts_afresh():
    decoder = TextDeltaDecoder(load(GPT2))
    assert decoder.push(byte_ids("a🦉")[:-1]) + decoder.flush() == "a\ufffd"
    assert decoder.push(np.array(byte_ids("é"))) == "é"


@pytest.mark.parametrize("text", ["\ufffd", "<|endoftext|>", "word "])
def test_a_long_run_is_never_decoded_whole(text):
    decoder = TextDeltaDecoder(load(GPT2), skip_special_tokens=True)
    shown = ""
    for id_ in (byte_ids(text) if text == "\ufffd" else encode(load(GPT2), text)) * 300:
        shown += decoder.push([id_])
        assert len(decoder._context + decoder._held) <= 16
    assert shown + decoder.flush() == text.replace("<|endoftext|>", "") * 300


@pytest.mark.parametrize("bad", [5, "text", [64, -1], [64, 1.5], [[64]]])
def test_bad_ids_are_refused_and_change_nothing(bad):
    decoder = TextDeltaDecoder(load(GPT2))
    first, second = byte_ids("é")
    decoder.push([first])
    with pytest.raises(InputError, match="token id"):
        decoder.push(bad)
    assert decoder.push([second]) == "é"
