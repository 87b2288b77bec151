"""The process that serves one model: `python -m clawbus_runner.local.child MODEL_ID FOLDER`.

It writes one line of JSON to stdout, with either its address and key or an error, and lives until
its stdin closes.
"""

import fcntl
import json
import os
import secrets
import socket
import sys
import threading
from pathlib import Path

from clawbus_common.runtime.child_process import private_stdout
from clawbus_runner.local.catalog import profile


def main(model_id: str, folder: Path) -> int:
    """Loads the model, reports to the parent, and serves it. Returns the exit status."""
    _exit_with_parent()
    report = private_stdout()
    try:
        import uvicorn

        from clawbus_runner.local.engine import Engine
        from clawbus_runner.local.server import build_app

        engine = Engine(folder, profile(model_id))
    except BaseException as error:  # A panic in the engine is not an Exception.
        print(json.dumps({"error": str(error).partition("\n")[0] or type(error).__name__}), file=report)
        return 1
    api_key = secrets.token_urlsafe(32)
    listener = socket.create_server(("127.0.0.1", 0))
    base_url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
    print(json.dumps({"base_url": base_url, "api_key": api_key}), file=report)
    config = uvicorn.Config(build_app(engine, model_id, api_key), log_level="error", lifespan="off")
    uvicorn.Server(config).run(sockets=[listener])
    return 0


def _exit_with_parent() -> None:
    """Ends this process when its stdin closes, which the kernel sees to however the parent dies."""

    def exit_at_end_of_input() -> None:
        while os.read(0, 1):
            pass
        os._exit(0)

    threading.Thread(target=exit_at_end_of_input, daemon=True).start()
    # No thread runs while the engine loads, as it holds the interpreter's lock. So also ask for
    # SIGIO when the pipe closes, which on Linux ends the process.
    if sys.platform == "linux":
        fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(0, fcntl.F_SETFL, fcntl.fcntl(0, fcntl.F_GETFL) | os.O_ASYNC)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2])))
