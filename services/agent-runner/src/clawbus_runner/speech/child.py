"""The process that runs one speech model: `python -m clawbus_runner.speech.child stt|tts SOURCE`.

It writes a line of JSON once the model is loaded, and one for each line that it reads.
"""

import base64
import json
import sys
from collections.abc import Callable

from clawbus_common.errors import ClawbusError
from clawbus_common.runtime.child_process import exit_when_orphaned, private_stdout, use_parents_language
from clawbus_common.text.i18n import tr


def main(role: str, source: str) -> int:
    """Loads the model, and answers jobs until stdin closes. Returns the exit status."""
    exit_when_orphaned()
    use_parents_language()
    answers = private_stdout()

    def answer(data: bytes = b"", error: Exception | None = None) -> None:
        cause = error and (str(error).partition("\n")[0][:500] or type(error).__name__)
        print(json.dumps({"data": base64.b64encode(data).decode(), "error": cause}), file=answers)

    try:
        run = _load(role, source)
    except Exception as error:
        answer(
            error=error
            if isinstance(error, ClawbusError)
            else ClawbusError(tr("Cannot load it: {error}", error=error))
        )
        return 1
    answer()
    for job in map(json.loads, sys.stdin):
        try:
            answer(run(base64.b64decode(job["data"]), job["language"]))
        except Exception as error:
            answer(error=error)
    return 0


def _load(role: str, source: str) -> Callable[[bytes, str | None], bytes]:
    if role == "stt":
        from clawbus_runner.speech.whisper import Whisper

        return Whisper(source).run
    from clawbus_runner.speech.piper import Piper

    return Piper(source).run


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
