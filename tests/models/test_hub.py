import subprocess
import sys

import pytest
import torch
from safetensors.torch import save_file

from toolkit import load_engine
from toolkit.errors import InputError, ModelError
from toolkit.models import devices, hub, options


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLKIT_CACHE", str(tmp_path / "cache"))


def test_a_conversion_killed_halfway_is_done_again_and_then_kept():
    killed = """from toolkit.models.hub import converted, os
converted("x", ["m"], lambda out: [(out / "half").touch(), os._exit(9)])"""
    assert subprocess.run([sys.executable, "-c", killed]).returncode == 9
    folder = hub.converted("x", ["m"], lambda out: (out / "whole").touch())
    assert [file.name for file in folder.iterdir()] == ["whole"]
    assert hub.converted("x", ["m"], lambda _: pytest.fail("converted again")) == folder


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"engine": "slow"}, "no engine 'slow'"),
        ({"llm": "./no/such/folder"}, "neither a folder nor a model"),
        ({"colour": "red"}, "unknown engine option"),
        ({"backend": "int8", "device": "cuda"}, "runs on the CPU"),
    ],
)
def test_a_wrong_option_is_named_before_any_conversion(options, cause):
    with pytest.raises((InputError, ModelError), match=cause):
        load_engine(**options)
    assert not list(hub.cache_folder().glob("whisper-*"))


def test_missing_weights_and_short_memory_say_what_to_do(tmp_path, monkeypatch):
    with pytest.raises(ModelError, match="pickled checkpoints are not loaded"):
        devices.check_memory("m", tmp_path, *devices.place("cpu"))
    save_file({"weight": torch.zeros(1000)}, tmp_path / "model.safetensors")
    monkeypatch.setattr(devices.psutil, "virtual_memory", lambda: type("Memory", (), {"available": 3000}))
    devices.check_memory("m", tmp_path, *devices.place("cpu", "bfloat16"))
    with pytest.raises(ModelError, match="choose a smaller model"):
        devices.check_memory("m", tmp_path, *devices.place("cpu"))


def test_ctrl_c_during_an_import_is_no_fault_of_the_model():
    with pytest.raises(KeyboardInterrupt), hub.loading("m"):
        raise ImportError("initialization failed") from KeyboardInterrupt()


@pytest.mark.parametrize(("capability", "dtype"), [((7, 5), torch.float16), ((8, 0), torch.bfloat16)])
def test_bfloat16_is_chosen_only_where_the_gpu_has_it(capability, dtype, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(devices, "_fault", lambda _: "")
    assert devices.place("cuda:1")[1] == dtype


def test_a_gpu_is_used_unasked_only_for_a_large_model_and_if_it_works(monkeypatch, caplog):
    def too_old(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available")

    caplog.set_level("INFO")
    ones = torch.ones(8, 8)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 0))
    monkeypatch.setattr(torch, "ones", lambda *_, **__: ones)
    assert devices.place(large=False)[0].type == "cpu" and "--device cuda moves it" in caplog.text
    assert devices.place(large=True)[0].type == "cuda" and "runs on the GPU" in caplog.text
    monkeypatch.setattr(torch, "ones", too_old)
    assert devices.place(large=True) == (torch.device("cpu"), torch.float32) and "no kernel" in caplog.text
    with pytest.raises(InputError, match=r"no kernel image.*--device cpu"):
        devices.place("cuda")


def test_a_gpu_does_not_take_the_default_engine_off_its_tuned_path(monkeypatch, caplog):
    caplog.set_level("INFO")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(options, "find_library", lambda name: name)
    options._mention_gpu.cache_clear()
    assert not options.EngineOptions().uses_torch() and "runs on the CPU" in caplog.text
    assert options.EngineOptions(device="cuda").uses_torch()
