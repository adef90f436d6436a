"""`./run` on machines that are made up by patching `platform` and `uname`. Nothing is installed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

LINUX = {"system": "Linux", "machine": "x86_64", "libc_ver": ("glibc", "2.28"), "python_version": "3.11.0"}
MAC = {"system": "Darwin", "machine": "arm64", "mac_ver": ("14.0",), "libc_ver": ("", "")}


@pytest.mark.skipif(sys.platform == "win32", reason="it is a shell script")
@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({}, "Installing"),
        (MAC | {"python_version": "3.14.2"}, "Installing"),
        ({"python_version": "3.9.6"}, "this is 3.9.6; set PYTHON"),
        ({"python_version": "3.15.0"}, "3.11 to 3.14"),
        (MAC | {"machine": "x86_64"}, "Intel Mac"),
        (MAC | {"mac_ver": ("13.6",)}, "macOS 14"),
        ({"libc_ver": ("glibc", "2.17")}, "glibc 2.28"),
        ({"libc_ver": ("", "")}, "glibc 2.28"),
        ({"machine": "armv7l"}, "aarch64"),
        ({"system": "MINGW64_NT-10.0"}, r".venv\Scripts\speech-toolkit serve"),
    ],
)
def test_a_machine_without_wheels_is_refused_before_anything_is_installed(tmp_path, changes, said):
    facts = LINUX | changes
    patches = "".join(f"platform.{name} = lambda: {value!r}\n" for name, value in facts.items())
    (tmp_path / "sitecustomize.py").write_text(f"import platform\n{patches}")
    (tmp_path / "venv.py").write_text("raise SystemExit(7)")
    (tmp_path / "uname").write_text(f"#!/bin/sh\necho {facts['system']}")
    (tmp_path / "uname").chmod(0o700)
    env = {"PYTHON": sys.executable, "PYTHONPATH": str(tmp_path), "TOOLKIT_VENV": str(tmp_path / "new")}
    env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    done = subprocess.run([Path(__file__).parents[1] / "run"], env=env, capture_output=True, text=True)
    assert said in done.stderr and done.returncode == (7 if said == "Installing" else 2)
