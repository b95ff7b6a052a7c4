"""Ctrl-C in a command. A program that uses the library keeps its own handling of it."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any


class _Handler:
    pressed = False

    def __call__(self, *_: object) -> None:
        self.pressed = True
        if not isinstance(sys.exc_info()[1], KeyboardInterrupt):  # an earlier one is tidying up
            raise KeyboardInterrupt


@contextlib.contextmanager
def _handled_by(handler: Any, wanted: bool) -> Iterator[None]:
    if not wanted or threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@contextlib.contextmanager
def command() -> Iterator[None]:
    """Ends in KeyboardInterrupt after Ctrl-C, even where a library has made another error of it."""
    handler = _Handler()
    usual = signal.getsignal(signal.SIGINT) in (signal.SIG_DFL, signal.default_int_handler)
    with _handled_by(handler, usual):
        try:
            yield
        except Exception:
            if not handler.pressed:
                raise
    if handler.pressed:
        raise KeyboardInterrupt


def at_once() -> contextlib.AbstractContextManager[None]:
    """Around a long call into C, whose end Python would wait for: Ctrl-C kills the command.

    There must be nothing to tidy.
    """
    return _handled_by(signal.SIG_DFL, isinstance(signal.getsignal(signal.SIGINT), _Handler))
