"""Gives a query its process and its copy of the tables, so that nothing it does can reach the service."""

import asyncio
import json
import signal
import sys
from contextlib import suppress
from pathlib import Path

from clawbus_common.contracts.sql import SqlRequest, SqlResult
from clawbus_common.errors import ClawbusError
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr
from clawbus_memory.projection.projector import Projection

MOST_AT_ONCE = 4
STARTING_SECONDS = 60
# Of the largest message that the broker takes. The child only estimates the size.
USABLE_SHARE = 0.8


class QueryRunner:
    """Runs the queries of `clawbus sql`, a few at a time."""

    def __init__(self, service: Service, projection: Projection) -> None:
        self._service = service
        self._projection = projection
        self._slots = asyncio.Semaphore(MOST_AT_ONCE)

    async def run(self, request: SqlRequest) -> SqlResult:
        async with self._slots, self._projection.snapshot() as file:
            output = await self._in_child(request, file)
        return await asyncio.to_thread(_result, output)

    async def _in_child(self, request: SqlRequest, file: Path) -> bytes:
        spec = dict(request) | {
            "file": str(file),
            "zone": self._service.config.current.agents.defaults.user_timezone,
            "language": self._service.config.current.language,
            "most_bytes": int(self._service.log.client.max_payload * USABLE_SHARE),
        }
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "clawbus_memory.sql.child"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        too_slow = ClawbusError(
            tr(
                "The query was stopped after {seconds:g} s. Ask for less, or allow more with --timeout.",
                seconds=request.seconds,
            )
        )
        try:
            async with asyncio.timeout(request.seconds + STARTING_SECONDS):
                output, stderr = await child.communicate(json.dumps(spec).encode())
        except TimeoutError:
            raise too_slow from None
        finally:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()
        if child.returncode == -signal.SIGALRM:
            raise too_slow
        if child.returncode:
            last_line = stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
            raise ClawbusError(
                tr(
                    "The query's process ended with status {status}, perhaps for lack of memory. {output}",
                    status=child.returncode,
                    output=last_line,
                )
            )
        return output


def _result(output: bytes) -> SqlResult:
    answer = json.loads(output)
    if "error" in answer:
        raise ClawbusError(answer["error"])
    return SqlResult.model_validate(answer)
