"""Ctrl-C while Z3 runs."""

import threading
from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")


def interruptibly(function: Callable[..., _T], *args: object) -> _T:
    """Call `function` in another thread, which is left running if this one is interrupted.

    Python handles a signal only in the main thread, and only between calls into C.
    """
    answers: list[_T] = []
    errors: list[BaseException] = []

    def work() -> None:
        try:
            answers.append(function(*args))
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.1)  # the signal may be delivered to another thread, and not wake this one
    if errors:
        raise errors[0]
    return answers[0]
