"""Keeps a child process for the local speech-to-text model, and one for the text-to-speech model."""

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
from clawbus_common.events.session import ModelFault
from clawbus_common.runtime.child_process import LANGUAGE_VARIABLE
from clawbus_common.text.i18n import tr, translatable

Role = Literal["stt", "tts"]

LIBRARIES = {"stt": "faster_whisper", "tts": "piper"}
NO_EXTRA = translatable(
    "local speech models need the `speech` extra. Run `scripts/install-speech` in Clawbus's folder, "
    "or `CLAWBUS_EXTRAS=speech docker compose up -d --build`."
)
DEFAULT_VOICE = "en_US-ljspeech-medium"
CHINESE_VOICE = "zh_CN-huayan-medium"
# What a download needs. Providers' keys stay away from a process that parses strangers' files.
INHERITED = re.compile(
    r"PATH|HOME|TMPDIR|LANG|PYTHONPATH|LD_LIBRARY_PATH|OMP_NUM_THREADS|XDG_CACHE_HOME|HF_\w+|SSL_CERT_\w+"
    r"|REQUESTS_CA_BUNDLE|(?i:(https?|all|no)_proxy)"
    rf"|{LANGUAGE_VARIABLE}"
)
LONGEST_LINE = 2**28
LOADING_SECONDS = 60
WORKING_SECONDS = 180


class LocalSpeechError(Exception):
    """A local speech model failed. `fault` says whether trying again can help."""

    def __init__(self, fault: ModelFault, reason: str) -> None:
        super().__init__(reason)
        self.fault = fault


def voice_source(model_id: str, voice: str | None, language: str | None) -> str:
    """Returns `REPOSITORY_OR_FOLDER/VOICE`. The voice may end the model's id, be a file's path, or be set apart."""
    if model_id.endswith(".onnx") or (not model_id.startswith("/") and model_id.count("/") == 2):
        return model_id.removesuffix(".onnx")
    return f"{model_id}/{voice or (CHINESE_VOICE if language == 'zh' else DEFAULT_VOICE)}"


class SpeechProcess:
    """A child process that loads one model, and does one job at a time."""

    def __init__(self, role: Role, source: str, environment: Mapping[str, str]) -> None:
        self.source = source
        self._process: Process | None = None
        self._lock = asyncio.Lock()
        self._loading = asyncio.create_task(self._load(role, environment))
        # Nobody may be waiting by the time it fails.
        self._loading.add_done_callback(lambda task: task.cancelled() or task.exception())
        self._stopped = False

    @property
    def usable(self) -> bool:
        return not self._stopped and (self._process is None or self._process.returncode is None)

    async def run(self, data: bytes, language: str | None) -> bytes:
        """Turns audio into text or text into audio, as the model does. Raises `LocalSpeechError`."""
        # A download goes on after its first caller has given up.
        await asyncio.wait([self._loading], timeout=LOADING_SECONDS)
        if not self._loading.done() or self._loading.cancelled():
            raise LocalSpeechError(
                "transient", tr("it is still being downloaded. Try again in a few minutes.")
            )
        process = self._loading.result()
        assert process.stdin
        job = json.dumps({"data": base64.b64encode(data).decode(), "language": language})
        async with self._lock:
            if not self.usable:
                raise LocalSpeechError("transient", tr("its process was stopped. Try again."))
            try:
                async with asyncio.timeout(WORKING_SECONDS):
                    process.stdin.write(f"{job}\n".encode())
                    return await self._answer(process)
            except TimeoutError:
                self._stop()
                raise LocalSpeechError(
                    "transient", tr("it took more than {seconds} s.", seconds=WORKING_SECONDS)
                ) from None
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
                raise LocalSpeechError("unusable", tr(NO_EXTRA))
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "clawbus_runner.speech.child", role, self.source),
                stdin=PIPE,
                stdout=PIPE,
                env=inherited | {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "HF_HUB_DISABLE_TELEMETRY": "1"},
                limit=LONGEST_LINE,
                start_new_session=True,  # Ctrl-C is for the runner, which then stops it.
            )
            await self._answer(self._process)
        except (OSError, LocalSpeechError) as error:
            self._stop()
            raise LocalSpeechError("unusable", str(error)) from None
        return self._process

    async def _answer(self, process: Process) -> bytes:
        assert process.stdout
        line = await process.stdout.readline()
        if not line.endswith(b"\n"):
            raise LocalSpeechError(
                "transient",
                tr("its process ended with status {status}. Is memory short?", status=await process.wait()),
            )
        answer = json.loads(line)
        if answer["error"]:
            raise LocalSpeechError("rejected", answer["error"])
        return base64.b64decode(answer["data"])


class LocalSpeech:
    """The current process of each role."""

    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._children: dict[Role, SpeechProcess] = {}

    async def child(self, role: Role, source: str) -> SpeechProcess:
        """Returns a role's process. It starts a new one if the last has failed, or runs another model."""
        last = self._children.get(role)
        if last and last.usable and last.source == source:
            return last
        environment = {**self._config.environment, LANGUAGE_VARIABLE: self._config.current.language}
        child = self._children[role] = SpeechProcess(role, source, environment)
        if last:
            await last.aclose()
        return child

    async def aclose(self) -> None:
        for child in self._children.values():
            await child.aclose()
