"""Keeps one child process for each local model in use.

A model's memory, and any crash of its engine, so stay out of the runner.
"""

import asyncio
import contextlib
import json
import os
import platform
import signal
import sys
import threading
from asyncio.subprocess import PIPE, Process
from concurrent.futures import Future
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from clawbus_common.text.i18n import tr, translatable
from clawbus_runner.local.download import download
from clawbus_runner.local.errors import LocalModelError

__all__ = ["Endpoint", "LocalModelError", "LocalModels"]

# A list of what may pass, because a provider's key can have any name.
_INHERITED = ("PATH", "HOME", "TMPDIR", "TZ", "LANG", "PYTHONPATH", "LD_LIBRARY_PATH", "RAYON_NUM_THREADS")
_SHUTTING_DOWN = translatable("{model} was not started, because Clawbus is shutting down.")


@dataclass(frozen=True)
class Endpoint:
    """The loopback address and the key of a running model."""

    base_url: str
    api_key: str = field(repr=False)


@dataclass(frozen=True)
class _Child:
    process: Process
    endpoint: Endpoint


class LocalModels:
    """Starts local models on demand, and stops them when it is closed."""

    def __init__(self) -> None:
        self._starts: dict[str, asyncio.Task[_Child]] = {}
        self._closed = False

    async def endpoint(self, model_id: str) -> Endpoint:
        """Returns a model's endpoint, downloading and starting it if need be.

        After a failure or a crash, it tries afresh.
        """
        if self._closed:
            raise LocalModelError(tr(_SHUTTING_DOWN, model=model_id))
        start = self._starts.get(model_id)
        if start is None or (start.done() and _living_child(start) is None):
            start = self._starts[model_id] = asyncio.create_task(_start(model_id))
            # Every caller may have given up by the time it fails.
            start.add_done_callback(lambda task: task.cancelled() or task.exception())
        # Unlike awaiting the task, this leaves it running for the others when one caller is cancelled.
        await asyncio.wait([start])
        if start.cancelled():
            raise LocalModelError(tr(_SHUTTING_DOWN, model=model_id))
        return start.result().endpoint

    async def aclose(self) -> None:
        self._closed = True
        for start in self._starts.values():
            start.cancel()
        await asyncio.gather(*self._starts.values(), return_exceptions=True)
        for start in self._starts.values():
            if child := _living_child(start):
                await _stop(child.process)


def _living_child(start: asyncio.Task[_Child]) -> _Child | None:
    if start.cancelled() or start.exception() or start.result().process.returncode is not None:
        return None
    return start.result()


async def _start(model_id: str) -> _Child:
    if find_spec("mistralrs") is None:
        raise LocalModelError(
            tr(
                "The engine for local models (mistralrs) is not installed on {system} {machine}. "
                "It exists for Linux on x86_64 and arm64, and for Apple Silicon. "
                "Elsewhere, set agents.defaults.model to a hosted model or to one served by Ollama.",
                system=platform.system(),
                machine=platform.machine(),
            )
        )
    folder = await _download_in_background(model_id)
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    try:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "clawbus_runner.local.child", model_id, folder),
            stdin=PIPE,
            stdout=PIPE,
            env={**inherited, "HF_HUB_OFFLINE": "1", "RUST_LOG": "error", "NO_COLOR": "1"},
            start_new_session=True,  # Ctrl-C is for the runner, which then closes the pool.
        )
    except OSError as error:
        raise LocalModelError(
            tr("Cannot start a process for {model}: {error}", model=model_id, error=error)
        ) from error
    try:
        return _Child(process, await _read_report(process, model_id, folder))
    except BaseException:
        await _stop(process)
        raise


async def _download_in_background(model_id: str) -> Path:
    """Downloads a model in a daemon thread. `asyncio.to_thread` would hold up a shutdown until it had ended."""
    result: Future[Path] = Future()
    result.set_running_or_notify_cancel()

    def work() -> None:
        try:
            result.set_result(download(model_id, progress=False))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(result)


async def _read_report(process: Process, model_id: str, folder: Path) -> Endpoint:
    assert process.stdout
    line = await process.stdout.readline()
    if not line:
        raise LocalModelError(
            tr(
                "{model} stopped while loading: {cause}",
                model=model_id,
                cause=_explain_exit(await process.wait()),
            )
        )
    report = json.loads(line)
    if "error" in report:
        # The child knows no language. An error of the engine's own is in no catalogue, and stays as it is.
        cause = tr(report["error"]).rstrip(".")
        raise LocalModelError(
            tr(
                "Cannot load {model}: {cause}. Choose another model in "
                "agents.defaults.model or, if its files are damaged, delete {folder}.",
                model=model_id,
                cause=cause,
                folder=folder.parents[1],
            )
        )
    return Endpoint(**report)


def _explain_exit(status: int) -> str:
    if status == -signal.SIGKILL:
        return tr(
            "it was killed, most likely for lack of memory. Choose a smaller one in agents.defaults.model."
        )
    if status == -signal.SIGILL:
        return tr("this processor lacks instructions that the engine needs. Use a hosted model.")
    return tr("exit status {status}. The runner's log has the engine's output.", status=status)


async def _stop(process: Process) -> None:
    # It has nothing to save, and a gentler signal would wait for the answer in progress.
    with contextlib.suppress(ProcessLookupError):
        process.kill()
    await process.wait()
