"""Starts the browser UI, as `workbench ui` does."""

import sys

from workbench.cli import main

if __name__ == "__main__":
    main(["ui", *sys.argv[1:]])
