"""Converts the toolkit's weights to 8 bits for faster-whisper and llama.cpp.

`weights.py PACKAGES ASR LLM VOICE FOLDER` runs in the toolkit's environment, which has PyTorch. It takes the
two writers from PACKAGES, the site-packages of Pipecat's.
"""

import json
import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download
from transformers import AutoModelForCausalLM, AutoTokenizer

sys.path.append(sys.argv[1])

import gguf
from ctranslate2.converters import TransformersConverter

Q8, FLOAT = gguf.GGMLQuantizationType.Q8_0, gguf.GGMLQuantizationType.F32
SIZES = {  # GGUF's name for each of the configuration's
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "shared_intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
}
SCALES = {
    "attention.scale": "attention_multiplier",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "embedding_scale": "embedding_multiplier",
    "residual_scale": "residual_multiplier",
    "logit_scale": "logits_scaling",
}


def write_chat_model(name: str, path: Path) -> None:
    """A Granite 4 checkpoint that has only attention layers, as GGUF."""
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    config, file = model.config, gguf.GGUFWriter(path, "granite")
    head = config.hidden_size // config.num_attention_heads
    for key, attribute in SIZES.items():
        file.add_uint32(f"granite.{key}", getattr(config, attribute))
    for key, attribute in SCALES.items():
        file.add_float32(f"granite.{key}", getattr(config, attribute))
    file.add_rope_dimension_count(head)
    file.add_rope_freq_base(config.rope_parameters["rope_theta"])
    add_tokenizer(file, name)
    tensors = {}
    for key, parameter in model.named_parameters():  # a tied output layer is not among them
        key, values = key.removesuffix(".weight"), parameter.detach()
        if key.endswith(("q_proj", "k_proj")):  # interleave each head's two rotary halves
            values = values.unflatten(0, (-1, 2, head // 2)).transpose(1, 2).flatten(0, 2)
        layer, _, part = key.partition("shared_mlp.")
        if part == "input_linear":
            tensors[f"{layer}mlp.gate_proj"], tensors[f"{layer}mlp.up_proj"] = values.chunk(2)
        else:
            tensors[f"{layer}mlp.down_proj" if part else key] = values
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.GRANITE, config.num_hidden_layers)
    for key, values in tensors.items():
        kind = Q8 if values.ndim > 1 else FLOAT
        file.add_tensor(f"{names.get_name(key)}.weight", gguf.quantize(values.numpy(), kind), raw_dtype=kind)
    for write in (
        file.write_header_to_file,
        file.write_kv_data_to_file,
        file.write_tensors_to_file,
        file.close,
    ):
        write()


def add_tokenizer(file: gguf.GGUFWriter, name: str) -> None:
    tokenizer = AutoTokenizer.from_pretrained(name)
    ids, added = range(len(tokenizer)), tokenizer.added_tokens_decoder
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("dbrx")
    file.add_token_list(tokenizer.convert_ids_to_tokens(list(ids)))
    file.add_token_types([gguf.TokenType["CONTROL" if token in added else "NORMAL"] for token in ids])
    file.add_token_merges([" ".join(pair) for pair in merges])
    file.add_bos_token_id(tokenizer.bos_token_id)
    file.add_eos_token_id(tokenizer.eos_token_id)
    file.add_add_bos_token(False)
    file.add_chat_template(tokenizer.chat_template)


def copy_voice(name: str, folder: Path) -> None:
    locale, speaker, quality = name.split("-")
    for suffix in (".onnx", ".onnx.json"):
        place = f"{locale[:2]}/{locale}/{speaker}/{quality}/{name}{suffix}"
        shutil.copyfile(hf_hub_download("rhasspy/piper-voices", place), folder / f"voice{suffix}")


def convert(asr: str, llm: str, voice: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    converter = TransformersConverter(asr, copy_files=["tokenizer.json", "preprocessor_config.json"])
    converter.convert(str(folder / "whisper"), quantization="int8", force=True)
    write_chat_model(llm, folder / "chat.gguf")
    copy_voice(voice, folder)


if __name__ == "__main__":
    convert(*sys.argv[2:5], Path(sys.argv[5]))
