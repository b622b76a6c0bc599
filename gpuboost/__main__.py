"""`python -m gpuboost`: the `gpuboost` command, which here runs `check` if none is named."""

import sys

from gpuboost.cli.main import main

if __name__ == "__main__":
    arguments = sys.argv[1:]
    first = arguments[0] if arguments else "-"
    names_none = first.startswith("-") and first not in ("-h", "--help", "--version")
    sys.exit(main(["check", *arguments] if names_none else arguments))
