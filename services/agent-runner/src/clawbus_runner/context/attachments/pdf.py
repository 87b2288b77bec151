"""Takes the text out of a PDF in a process of its own, since a small file can take any time and memory."""

import asyncio
import io
import resource
import sys
from contextlib import suppress

from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

SECONDS = 30
MOST_MEMORY = 1024**3
MOST_PAGES = 300
MOST_CHARACTERS = 1_000_000
LOCKED = 3

_at_once = asyncio.Semaphore(2)


async def pdf_text(data: bytes) -> str:
    """Returns a PDF's text. The `ClawbusError` that it raises completes "I could not read NAME: ..."."""
    async with _at_once:
        pipe = asyncio.subprocess.PIPE
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.DEVNULL
        )
        try:
            async with asyncio.timeout(SECONDS):
                output, _ = await child.communicate(data)
        except TimeoutError:
            raise ClawbusError(tr("reading the PDF took more than {seconds} s", seconds=SECONDS)) from None
        finally:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()
    if child.returncode:
        raise ClawbusError(
            tr("the PDF needs a password") if child.returncode == LOCKED else tr("the PDF is damaged")
        )
    if not (text := output.decode().strip()):
        raise ClawbusError(tr("the PDF holds no text, and may be a scan"))
    return text


def _main() -> None:
    from pypdf import PdfReader

    # This limit holds even if the runner dies first.
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, MOST_MEMORY))
    reader = PdfReader(io.BytesIO(sys.stdin.buffer.read()))
    if reader.is_encrypted and not reader.decrypt(""):
        sys.exit(LOCKED)
    text = ""
    for done, page in enumerate(reader.pages):
        if done == MOST_PAGES or len(text) > MOST_CHARACTERS:
            text += f"[Only the first {done} of {len(reader.pages)} pages were read.]" if text.strip() else ""
            break
        text += f"{page.extract_text()[:MOST_CHARACTERS]}\n\n"
    sys.stdout.buffer.write(text.encode(errors="replace"))


if __name__ == "__main__":
    _main()
