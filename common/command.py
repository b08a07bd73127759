"""What every command does with an error or an interrupt: one message, a non-zero exit, no traceback."""

import io
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from common.errors import ConsiliumError

log = logging.getLogger("consilium")


def explain_failure(error: ConsiliumError | OSError) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def printable(text: str) -> str:
    """Another party's text, without the control characters that could rewrite a terminal."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)


def show_log() -> None:
    if not log.handlers:
        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.INFO)
        log.propagate = False


@contextmanager
def command() -> Iterator[None]:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform == "win32":  # Ctrl-Break, and a console that is closed.
        signal.signal(signal.SIGBREAK, signal.default_int_handler)
    show_log()
    # Where it cannot write its cache, matplotlib uses a temporary folder. Its advice on that is of no use here.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    if isinstance(sys.stdout, io.TextIOWrapper):  # As on stderr, a letter that the console lacks is shown by its code.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except (ConsiliumError, OSError) as error:
        sys.exit(f"Error: {explain_failure(error)}")
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        sys.exit(130)
