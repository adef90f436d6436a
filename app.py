"""Starts the demo. It takes the options of `speech-toolkit serve`."""

import sys

from toolkit.cli import main

if __name__ == "__main__":
    main(["serve", *sys.argv[1:]])
