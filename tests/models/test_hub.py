import subprocess
import sys

import httpx
import pytest
import torch
from safetensors.torch import save_file

from toolkit import load_engine
from toolkit.errors import InputError, ModelError
from toolkit.models import devices, hub


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLKIT_CACHE", str(tmp_path / "cache"))


def offline(*_, **__):
    raise httpx.ConnectError("no route")


def test_a_conversion_killed_halfway_is_done_again_and_then_kept():
    killed = """from toolkit.models.hub import converted, os
converted("x", ["m"], lambda out: [(out / "half").touch(), os._exit(9)])"""
    assert subprocess.run([sys.executable, "-c", killed]).returncode == 9
    folder = hub.converted("x", ["m"], lambda out: (out / "whole").touch())
    assert [file.name for file in folder.iterdir()] == ["whole"]
    assert hub.converted("x", ["m"], offline) == folder


def test_the_network_is_needed_only_until_a_download_is_whole(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text("{}")
    monkeypatch.setattr(hub, "snapshot_download", lambda *_, **__: str(tmp_path))
    hub.fetch("some/model")
    monkeypatch.setattr(hub, "snapshot_download", offline)
    assert hub.fetch("some/model") == tmp_path
    (tmp_path / "config.json").unlink()
    with pytest.raises(ModelError, match=r"cannot download some/model.*needs a network"):
        hub.fetch("some/model")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"engine": "slow"}, "no engine 'slow'"),
        ({"llm": "./no/such/folder"}, "neither a folder nor a model"),
        ({"colour": "red"}, "unknown engine option"),
        ({"backend": "int8", "device": "cuda"}, "runs on the CPU"),
    ],
)
def test_a_wrong_option_is_named(options, cause):
    with pytest.raises((InputError, ModelError), match=cause):
        load_engine(**options)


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
