"""Keeps a child process for the local model that hears, and one for the model that speaks."""

import asyncio
import base64
import json
import re
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from typing import Literal

from clawbus_common.config.live import LiveConfig
from clawbus_runner.models.faults import ProviderFault

Role = Literal["stt", "tts"]

LIBRARIES = {"stt": "faster_whisper", "tts": "piper"}
NO_EXTRA = (
    "local speech models need the `speech` extra. Run `scripts/install-speech` in Clawbus's folder, "
    "or `CLAWBUS_EXTRAS=speech docker compose up -d --build`."
)
DEFAULT_VOICE = "en_US-ljspeech-medium"
CHINESE_VOICE = "zh_CN-huayan-medium"
# What a download needs. Providers' keys stay away from a process that parses strangers' files.
INHERITED = re.compile(
    r"PATH|HOME|TMPDIR|LANG|PYTHONPATH|LD_LIBRARY_PATH|OMP_NUM_THREADS|XDG_CACHE_HOME|HF_\w+|SSL_CERT_\w+"
    r"|REQUESTS_CA_BUNDLE|(?i:(https?|all|no)_proxy)"
)
LONGEST_LINE = 2**28
LOADING_SECONDS = 60
WORKING_SECONDS = 180


def voice_source(model_id: str, voice: str | None, language: str | None) -> str:
    """A voice is named after the repository, or as the path of its file, or apart."""
    if model_id.endswith(".onnx") or (not model_id.startswith("/") and model_id.count("/") == 2):
        return model_id.removesuffix(".onnx")
    return f"{model_id}/{voice or (CHINESE_VOICE if language == 'zh' else DEFAULT_VOICE)}"


class Child:
    """Does one job at a time."""

    def __init__(self, role: Role, source: str, environment: Mapping[str, str]) -> None:
        self.source = source
        self._process: Process | None = None
        self._turn = asyncio.Lock()
        self._loading = asyncio.create_task(self._load(role, environment))
        # Nobody may be waiting by the time it fails.
        self._loading.add_done_callback(lambda task: task.cancelled() or task.exception())
        self._stopped = False

    @property
    def usable(self) -> bool:
        return not self._stopped and (self._process is None or self._process.returncode is None)

    async def run(self, data: bytes, language: str | None) -> bytes:
        # A download goes on after its first caller has given up.
        await asyncio.wait([self._loading], timeout=LOADING_SECONDS)
        if not self._loading.done() or self._loading.cancelled():
            raise ProviderFault("transient", "it is still being downloaded. Try again in a few minutes.")
        process = self._loading.result()
        assert process.stdin
        job = json.dumps({"data": base64.b64encode(data).decode(), "language": language})
        async with self._turn:
            if not self.usable:
                raise ProviderFault("transient", "its process was stopped. Try again.")
            try:
                async with asyncio.timeout(WORKING_SECONDS):
                    process.stdin.write(f"{job}\n".encode())
                    return await self._answer(process)
            except TimeoutError:
                self._stop()
                raise ProviderFault("transient", f"it took more than {WORKING_SECONDS} s.") from None
            except asyncio.CancelledError:
                # The next job would get this one's answer.
                self._stop()
                raise

    async def aclose(self) -> None:
        self._stop()
        self._loading.cancel()
        await asyncio.wait([self._loading])
        if self._process:
            await self._process.wait()

    def _stop(self) -> None:
        self._stopped = True
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()

    async def _load(self, role: Role, environment: Mapping[str, str]) -> Process:
        inherited = {name: value for name, value in environment.items() if INHERITED.fullmatch(name)}
        try:
            if find_spec(LIBRARIES[role]) is None:
                raise ProviderFault("unusable", NO_EXTRA)
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "clawbus_runner.speech.child", role, self.source),
                stdin=PIPE,
                stdout=PIPE,
                env=inherited | {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "HF_HUB_DISABLE_TELEMETRY": "1"},
                limit=LONGEST_LINE,
                start_new_session=True,  # Ctrl-C is for the runner, which then stops it.
            )
            await self._answer(self._process)
        except (OSError, ProviderFault) as error:
            self._stop()
            raise ProviderFault("unusable", str(error)) from None
        return self._process

    async def _answer(self, process: Process) -> bytes:
        assert process.stdout
        line = await process.stdout.readline()
        if not line.endswith(b"\n"):
            raise ProviderFault(
                "transient", f"its process ended with status {await process.wait()}. Is memory short?"
            )
        answer = json.loads(line)
        if answer["error"]:
            raise ProviderFault("rejected", answer["error"])
        return base64.b64decode(answer["data"])


class LocalSpeech:
    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._children: dict[Role, Child] = {}

    async def child(self, role: Role, source: str) -> Child:
        """Starts one if the last has failed, or runs a model that is no longer wanted."""
        last = self._children.get(role)
        if last and last.usable and last.source == source:
            return last
        child = self._children[role] = Child(role, source, self._config.environment)
        if last:
            await last.aclose()
        return child

    async def aclose(self) -> None:
        for child in self._children.values():
            await child.aclose()
