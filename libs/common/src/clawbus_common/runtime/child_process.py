"""For a child process that holds a model and answers its parent in lines."""

import os
import threading
import time
from typing import TextIO

LOOK_SECONDS = 0.5


def private_stdout() -> TextIO:
    """The pipe to the parent. Whatever a library prints from now on goes to stderr, and passes for no answer."""
    pipe = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    return pipe


def exit_when_orphaned() -> None:
    """A download reads no input, and so would not notice the parent's end."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(LOOK_SECONDS)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
