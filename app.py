"""Starts the demo, here or as a Hugging Face Space. It takes the options of `speech-toolkit serve`."""

import os
import sys

from toolkit.cli import main


def space_options() -> list[str]:
    """A Space is reached on port 7860 through Hugging Face's proxy, and its visibility says who may come."""
    if not (hosts := os.environ.get("SPACE_HOST")):
        return []
    cores = os.environ.get("CPU_CORES", "")
    if cores in ("1", "2", "3"):  # the system counts the whole machine's, of which four would be used
        os.environ.setdefault("TOOLKIT_THREADS", cores)
    origins = [f"--allow-origin=https://{host.strip()}" for host in hosts.split(",")]
    return ["--host=0.0.0.0", "--open-access", *origins]


if __name__ == "__main__":
    main(["serve", *space_options(), *sys.argv[1:]])
