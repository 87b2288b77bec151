"""Helpers for a child process that holds a model and answers its parent in lines."""

import os
import threading
import time
from typing import TextIO

from clawbus_common.text.i18n import use_language

POLL_SECONDS = 0.5
LANGUAGE_VARIABLE = "CLAWBUS_CHILD_LANGUAGE"
"""The parent sets it to the home's language, since the child reads no config."""


def use_parents_language() -> None:
    """Has this process word its errors in the language that its parent named."""
    use_language(lambda: os.environ.get(LANGUAGE_VARIABLE, "en"))


def private_stdout() -> TextIO:
    """Returns the pipe to the parent, and sends stdout to stderr, so that a library's output passes for no answer."""
    pipe = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    return pipe


def exit_when_orphaned() -> None:
    """Ends this process when its parent has ended. A download reads no input, and would not notice."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(POLL_SECONDS)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
