"""Lines on standard error, which leave standard output to the results."""

import sys


def say(message: object) -> None:
    """On one line, and with escapes for whatever in a user's file could steer a terminal."""
    line = " ".join(str(message).split())
    shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)
    print(f"gpuboost: {shown}", file=sys.stderr)
