"""The process that embeds: `python -m clawbus_memory.search.model.child FOLDER_OR_ID`.

It writes a line of JSON once the model is loaded, and one for each list of texts that it reads.
"""

import base64
import json
import os
import signal
import sys

from clawbus_common.errors import ClawbusError
from clawbus_common.runtime.child_process import exit_when_orphaned, private_stdout, use_parents_language
from clawbus_common.runtime.footprint import return_memory
from clawbus_common.text.i18n import tr
from clawbus_memory.search.model.download import model_folder

LOW_PRIORITY = 5


def main(source: str) -> int:
    """Loads the model, and embeds texts until stdin closes. Returns the exit status."""
    exit_when_orphaned()
    use_parents_language()
    answers = private_stdout()
    try:
        folder = model_folder(source)
        os.nice(LOW_PRIORITY)
        from clawbus_memory.search.model.encoder import Encoder

        encoder = Encoder(folder)
    except Exception as error:
        cause = str(error).partition("\n")[0][:500]
        message = cause if isinstance(error, ClawbusError) else tr("Cannot load it: {cause}.", cause=cause)
        print(json.dumps({"error": message}), file=answers)
        return 1
    return_memory()
    print(json.dumps({"vectors": ""}), file=answers)
    for line in sys.stdin:
        vectors = b"".join(encoder.embed(text).astype("<f2").tobytes() for text in json.loads(line))
        print(json.dumps({"vectors": base64.b64encode(vectors).decode()}), file=answers)
    return 0


if __name__ == "__main__":
    # Ctrl-C reaches the whole group, and the parent decides what follows.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.exit(main(sys.argv[1]))
