"""Where vectors come from: a child process, or a provider by way of the runner."""

import asyncio
import base64
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

from clawbus_common.bus.log import Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.contracts.search import EMBED, EmbeddingsRequest
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Audience
from clawbus_common.runtime.child_process import LANGUAGE_VARIABLE
from clawbus_common.text.i18n import tr

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Vectors = NDArray[np.float32]


class Embedder(Protocol):
    """Turns texts into vectors of length 1."""

    batch: int
    is_free: bool

    @property
    def is_ready(self) -> bool: ...

    async def start(self) -> None: ...

    async def embed(self, texts: Sequence[str], audience: Audience, seconds: float) -> "Vectors":
        """Returns one vector for each text. Raises `ClawbusError`."""

    async def aclose(self) -> None: ...


class ProviderEmbedder:
    """Asks a runner to call a provider's model, so that the call is metered."""

    # The largest vectors must fit in one message of the bus.
    batch = 64
    is_free = False
    is_ready = True

    def __init__(self, log: Log, agent_id: Callable[[], str], model: str) -> None:
        self._log = log
        self._agent_id = agent_id
        self._model = model

    async def start(self) -> None:
        pass

    async def embed(self, texts: Sequence[str], audience: Audience, seconds: float) -> "Vectors":
        request = EmbeddingsRequest(
            agent_id=self._agent_id(),
            audience=audience,
            model=self._model,
            texts=tuple(texts),
            timeout_seconds=seconds,
        )
        answer = await EMBED.call(self._log, request, timeout=seconds + 2)
        if answer.refusal is None:
            return _unit_vectors(answer.vectors, len(texts))
        if len(texts) == 1:
            raise ClawbusError(tr("The call failed: {cause}", cause=answer.refusal))
        import numpy as np

        # Some providers take as few as ten texts at once, and no catalogue says which.
        half = (len(texts) + 1) // 2
        halves = [await self.embed(part, audience, seconds) for part in (texts[:half], texts[half:])]
        self.batch = min(self.batch, half)
        return np.concatenate(halves)

    async def aclose(self) -> None:
        pass


class LocalEmbedder:
    """Runs a model in a child process."""

    # A search waits for the batch before it.
    batch = 2
    is_free = True

    def __init__(self, config: LiveConfig, source: str) -> None:
        """`source` is a folder's full path, or an id on the hub."""
        self._config = config
        self._source = source
        self._process: asyncio.subprocess.Process | None = None
        self._loaded = False
        self._in_use = asyncio.Lock()

    @property
    def is_ready(self) -> bool:
        return self._loaded and self._process is not None and self._process.returncode is None

    async def start(self) -> None:
        await self.aclose()
        self._process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "clawbus_memory.search.model.child", self._source),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env={
                **self._config.environment,
                "TOKENIZERS_PARALLELISM": "false",
                "OPENBLAS_NUM_THREADS": "1",
                LANGUAGE_VARIABLE: self._config.current.language,
            },
            limit=2**20,
        )
        await self._answer()
        self._loaded = True

    async def embed(self, texts: Sequence[str], audience: Audience, seconds: float) -> "Vectors":
        # An answer that was left unread would be taken for the next question's.
        exchange = asyncio.create_task(self._exchange(texts))
        exchange.add_done_callback(lambda done: done.cancelled() or done.exception())
        if not (await asyncio.wait([exchange], timeout=seconds))[0]:
            raise ClawbusError(tr("It did not answer in time."))
        return _unit_vectors(exchange.result(), len(texts))

    async def aclose(self) -> None:
        process, self._process, self._loaded = self._process, None, False
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _exchange(self, texts: Sequence[str]) -> str:
        async with self._in_use:
            if self.is_ready and self._process and self._process.stdin:
                self._process.stdin.write(json.dumps(texts).encode() + b"\n")
            return await self._answer()

    async def _answer(self) -> str:
        line = await self._process.stdout.readline() if self._process and self._process.stdout else b""
        answer = (
            json.loads(line) if line else {"error": tr("Its process ended. Is there 1 GB of free memory?")}
        )
        if "error" in answer:
            self._loaded = False
            raise ClawbusError(answer["error"])
        return str(answer["vectors"])


def _unit_vectors(encoded: str, count: int) -> "Vectors":
    import numpy as np

    vectors = np.frombuffer(base64.b64decode(encoded), "<f2").astype(np.float32).reshape(count, -1)
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9), np.float32)
