"""Remote calls between services. They travel over core NATS and are not stored."""

import asyncio
import logging
import zlib
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import BaseModel

from clawbus_common.bus.client import BUS_ERRORS, BusMessage, NoResponders
from clawbus_common.bus.log import Log
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import in_language, overriding_language, tr

logger = logging.getLogger(__name__)

Question = TypeVar("Question", bound=BaseModel)
Answer = TypeVar("Answer", bound=BaseModel)

ERROR_HEADER = "Clawbus-Error"
LANGUAGE_HEADER = "Clawbus-Language"
"""Set where the caller does not want the home's language, as when a model will read the answer."""


class ServiceUnavailable(ClawbusError):
    """Nobody serves the method now. A service that is only slow gives a plain `ClawbusError`."""


@dataclass(frozen=True)
class Method(Generic[Question, Answer]):
    """One call that a service offers, with the types of its question and its answer."""

    service: str
    name: str
    question: type[Question]
    answer: type[Answer]

    @property
    def subject(self) -> str:
        return f"rpc.{self.service}.{self.name}"

    async def call(self, log: Log, question: Question, *, timeout: float = 30) -> Answer:
        """Asks the service and returns its answer. Every failure there arrives as a `ClawbusError`."""
        headers = {LANGUAGE_HEADER: language} if (language := overriding_language()) else None
        try:
            reply = await log.client.request(
                self.subject, question.model_dump_json().encode(), timeout, headers
            )
        except NoResponders:
            raise ServiceUnavailable(
                tr(
                    "The {service} service is not running, or is still starting. See the gateway's output.",
                    service=self.service,
                )
            ) from None
        except TimeoutError:
            raise ClawbusError(
                tr(
                    "The {service} service did not answer within {seconds:g} s.",
                    service=self.service,
                    seconds=timeout,
                )
            ) from None
        if reply.headers and ERROR_HEADER in reply.headers:
            raise ClawbusError(reply.data.decode())
        return self.answer.model_validate_json(zlib.decompress(reply.data))

    async def serve(self, log: Log, handler: Callable[[Question], Awaitable[Answer]]) -> None:
        """Answers questions, several at once, until it is cancelled."""

        async def answer(message: BusMessage) -> None:
            headers = None
            try:
                result = await handler(self.question.model_validate_json(message.data))
                data = zlib.compress(result.model_dump_json().encode(), level=1)
                if len(data) > log.client.max_payload:
                    raise ClawbusError(tr("The answer is too large to send. Ask for less at a time."))
            except Exception as error:
                if not isinstance(error, ClawbusError):
                    logger.exception("%s failed", self.subject)
                data, headers = (str(error) or repr(error)).encode()[:4000], {ERROR_HEADER: "1"}
            with suppress(*BUS_ERRORS):
                await log.client.publish(message.reply, data, headers=headers)

        async with (
            log.client.subscribed(self.subject, queue=self.service) as subscription,
            asyncio.TaskGroup() as tasks,
        ):
            async for message in subscription.messages:
                language = (message.headers or {}).get(LANGUAGE_HEADER)
                # A task takes the language in which it is made.
                with in_language(language) if language else nullcontext():
                    tasks.create_task(answer(message))
