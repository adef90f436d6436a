import json
import shutil
import string

import pytest
import torch
from tokenizers import Tokenizer, decoders, models
from transformers import LiquidCodecConfig, LiquidCodecModel, PreTrainedTokenizerFast

from tests.models.lfm3 import stand_in
from toolkit.models.options import EngineOptions

SPECIAL = ("startoftext", "im_start", "im_end", "media_start", "media_end")
NAMED = ("audio", "audio_out", "audio_start", "mixed_start", "text_end")


def write_tokenizer(folder):
    """A token for each character, so that a reply's text gives its ids back."""
    special = ["<unk>", *(f"<|{name}|>" for name in (*SPECIAL, *NAMED))]
    tokens = [*special, *string.ascii_letters, *" .,?<|>_\n"]
    backend = Tokenizer(models.BPE({token: id_ for id_, token in enumerate(tokens)}, [], unk_token="<unk>"))
    backend.decoder = decoders.Fuse()
    backend.add_special_tokens(special)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend)
    tokenizer.save_pretrained(folder)
    return tokenizer, len(special)


def write_codec(folder):
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "head_dim": 8,
        "num_hidden_layers": 4,
        "quantization_dim": 8,
    }
    decoder = {**sizes, "num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.2}
    config = LiquidCodecConfig(encoder_config=None, decoder_config=decoder, quantization_levels=[3, 3, 2, 2])
    LiquidCodecModel(config).save_pretrained(folder / "audio_tokenizer")


@pytest.fixture(scope="package")
def options(tmp_path_factory):
    """A checkpoint of the stand-in. It never ends a reply unless a test makes it."""
    folder = tmp_path_factory.mktemp("lfm3")
    torch.manual_seed(0)
    tokenizer, special = write_tokenizer(folder)
    write_codec(folder)
    ids = {f"{name}_token_id": tokenizer.convert_tokens_to_ids(f"<|{name}|>") for name in NAMED}
    codes = {"num_codebooks": 12, "codebook_size": 37, "audio_eos_code": 36, "maskgit_schedule": [4, 4, 4]}
    classes = {"AutoConfig": "stand_in.Config", "AutoModelForMultimodalLM": "stand_in.Model"}
    schedule = {"interleaved_n_text": 6, "interleaved_n_audio": 12}
    model = stand_in.Model(
        stand_in.Config(tokens=len(tokenizer), auto_map=classes, **ids, **codes, **schedule)
    )
    with torch.no_grad():
        model.lm_head.weight.normal_()[:special] = 0
        model.model.depth_decoder.head.bias[36::37] = -99
    model.save_pretrained(folder)
    shutil.copy(stand_in.__file__, folder)
    (folder / "processor_config.json").write_text(
        json.dumps({"auto_map": {"AutoProcessor": "stand_in.Processor"}})
    )
    return EngineOptions(engine="lfm3", model=str(folder), trust_remote_code=True)
