"""Classifies a provider's failure by what can be done about it, and words it for the user."""

import re
from dataclasses import dataclass
from typing import Any

from clawbus_common.events.session import ModelFault
from clawbus_common.text.i18n import tr
from clawbus_common.text.redaction import Redactor
from clawbus_runner.models.catalogue import quirks
from clawbus_runner.models.catalogue.quirks import Cause
from clawbus_runner.models.failures.explanations import BROKE_OFF, EXPLANATIONS
from clawbus_runner.models.failures.retry_after import delay_asked_for
from clawbus_runner.models.parsing.exchange import Exchange
from clawbus_runner.money.usage import ReportedUsage

LONGEST_REASON = 400
LONGEST_WORDS = 4000
LIBRARY_PREFIX = re.compile(r"^(?:(?:litellm\.)?\w+(?:Error|Exception|Timeout)\s*[:-]\s*)+")
UNREADABLE = re.compile(
    r"error parsing chunk|unable to get json response|error converting to valid response"
    r"|invalid response object|stream ended",
    re.IGNORECASE,
)
HUNG_UP = re.compile(r"disconnected|connection reset|payload is not completed", re.IGNORECASE)
NO_CONNECTION = re.compile(
    r"connection (?:error|refused|timeout)|cannot connect|connect\w* timed out", re.IGNORECASE
)
BAD_CERTIFICATE = re.compile(r"certificate.verify.failed", re.IGNORECASE)
NOT_TLS = re.compile(r"wrong.version.number|record.layer.failure", re.IGNORECASE)
GATEWAY_TIMEOUTS = (504, 524)
BY_STATUS: dict[int, Cause] = {
    **dict.fromkeys((301, 302, 303, 307, 308, 405), "address"),
    **dict.fromkeys((400, 422), "request"),
    401: "key", 402: "credit", 403: "permission", 404: "model", 407: "proxy", 410: "model",
    413: "overflow", 429: "busy", 451: "region",
}  # fmt: skip


class ProviderFault(Exception):
    """A failed call. Its message is for the user, and `fault` tells the core whether to retry or fall back."""

    def __init__(
        self,
        fault: ModelFault,
        reason: str,
        retry_after: float | None = None,
        *,
        billed: bool = False,
        finished: bool = False,
        reported: ReportedUsage | None = None,
        cause: Cause | None = None,
        said: str = "",
    ) -> None:
        super().__init__(reason)
        self.fault = fault
        self.retry_after = retry_after
        self.billed = billed
        """The provider may have done the work, and may charge for it."""
        self.finished = finished
        """The model had written its whole answer, which could not be read."""
        self.reported = reported
        """What the call used, where an answer came and was of no use."""
        self.cause: Cause = cause or ("outage" if fault == "transient" else "setup")
        self.said = said
        """The provider's own words."""


@dataclass(frozen=True)
class FaultContext:
    """What the wording of a failure needs to know about the provider."""

    host: str
    key_hint: str
    """Where the user sets the key."""
    redactor: Redactor


def classify(error: Exception, exchange: Exchange, context: FaultContext) -> ProviderFault:
    """Turns an error into a `ProviderFault`.

    It goes by the provider's own response, and by litellm's account of it only where that was not seen.
    """
    whole = str(exchange.failure or error).split("Traceback (most recent")[0].strip()
    status = exchange.status or getattr(error, "status_code", None)
    if exchange.error is None:
        if fault := _without_an_error_body(error, whole, exchange, context):
            return fault
    elif status == 200:
        status = _inner_status(exchange.error) or getattr(error, "status_code", None)
    body = LIBRARY_PREFIX.sub("", whole) if exchange.error is None else exchange.error
    is_page = isinstance(body, str) and bool(re.search(r"<html|<!doctype", body, re.IGNORECASE))
    words = "" if is_page else error_text(body)
    cause = _cause(status, words, is_page, type(error).__name__)
    said = tr("an HTML error page") if is_page else _message_of(body) or words
    headers = exchange.headers or getattr(getattr(error, "response", None), "headers", None) or {}
    fault = _explained(cause, context, said, status or type(error).__name__)
    if cause in ("busy", "outage", "quota") and not quirks.USED_UP_FOR_THE_DAY.search(words):
        fault.retry_after = delay_asked_for(headers, "" if is_page else body, limited=status == 429)
    if fault.retry_after is not None:
        fault.fault = "transient"
    broke_off = exchange.status == 200 and exchange.streamed and cause in ("outage", "moderation")
    hung_up = exchange.status is None and cause == "outage"
    hung_up = hung_up and (type(error).__name__ == "APIConnectionError" or bool(HUNG_UP.search(whole)))
    fault.billed = broke_off or hung_up or cause == "broken_call" or status in GATEWAY_TIMEOUTS
    return fault


def error_text(body: Any) -> str:
    """Returns all the text in an error's body, without the part of our request that it may quote."""
    if isinstance(body, dict):
        body = [
            value for key, value in body.items() if key not in ("input", "flagged_input", "failed_generation")
        ]
    text = " ".join(map(error_text, body)) if isinstance(body, list) else "" if body is None else str(body)
    return " ".join(text[:LONGEST_WORDS].split())


def _without_an_error_body(
    error: Exception, whole: str, exchange: Exchange, context: FaultContext
) -> ProviderFault | None:
    """Explains a failure of the connection, or an answer that could not be read."""
    kind = type(error).__name__
    if exchange.status == 200 and "html" in exchange.headers.get("content-type", ""):
        return _explained("address", context, tr("it sent a web page"))
    if kind == "TimeoutError":
        return ProviderFault(
            "transient", tr("{host} did not answer in time.", host=context.host), billed=True
        )
    if 200 in (exchange.status, getattr(error, "status_code", None)) or UNREADABLE.search(whole):
        # litellm quotes the answer, which may hold reasoning.
        if exchange.streamed:
            return ProviderFault("transient", tr(BROKE_OFF), billed=True)
        reason = tr("the answer broke off, or could not be read. Is baseUrl right?")
        return ProviderFault("transient", reason, billed=True, finished=True)
    if BAD_CERTIFICATE.search(whole):
        return _explained("certificate", context)
    if NOT_TLS.search(whole):
        return _explained("address", context, tr("it does not speak https"))
    if exchange.failure and any("Proxy" in type(each).__name__ for each in _chain(exchange.failure)):
        return _explained("proxy", context, whole if type(exchange.failure).__name__ == "ProxyError" else "")
    if exchange.status is None and (NO_CONNECTION.search(whole) or kind == "Timeout"):
        return _explained("network", context)
    return None


def _cause(status: int | None, words: str, is_page: bool, kind: str) -> Cause:
    """Finds the cause of a failure from its status and the provider's words."""
    if is_page and status in (400, 403, 404):
        return "firewall" if status == 403 else "address"
    worded = quirks.matches(quirks.CAUSE_PATTERNS, words)
    if status == 429:
        # A limit on tokens a minute is worded much like an overflow, but passes.
        if quirks.NEVER_FITS_THE_RATE.search(words):
            return "overflow"
        worded = [cause for cause in worded if cause not in ("model", "permission")]
    elif not worded and (kind == "ContextWindowExceededError" or quirks.OVERFLOW.search(words)):
        return "overflow"
    elif status in (400, 422) and not worded and quirks.TOO_LONG_AN_ANSWER.search(words):
        return "max_tokens"
    elif status == 404 and not worded and "model" not in words.lower():
        return "address"
    return worded[0] if worded and status != 413 else BY_STATUS.get(status or 0, "outage")


def _explained(cause: Cause, context: FaultContext, said: str = "", status: object = None) -> ProviderFault:
    """Builds the fault for a cause, quoting what the provider said without any secret in it."""
    fault, problem, remedy = EXPLANATIONS[cause]
    said = " ".join(context.redactor.text(said).split())[:LONGEST_REASON].encode(errors="replace").decode()
    problem, remedy = (
        tr(text, host=context.host, key=context.key_hint, status=status) for text in (problem, remedy)
    )
    if said:
        reason = tr("{problem} ({said}). {remedy}", problem=problem, said=said, remedy=remedy).strip()
    else:
        reason = tr("{problem}. {remedy}", problem=problem, remedy=remedy).strip()
    return ProviderFault(fault, reason, cause=cause, said=said)


def _message_of(body: Any) -> str:
    """Returns the message in an error's body. OpenRouter's says little, so the model maker's is added to it."""
    match body:
        case [first, *_]:
            return _message_of(first)
        case {"error": inner} if inner and not isinstance(body.get("message"), str):
            return _message_of(inner)
        case {"message": str(message), "metadata": {"raw": str(raw)}}:
            return f"{message}: {raw}"
        case {"message": str(message)} | {"msg": str(message)} | str(message):
            return message
    return ""


def _inner_status(body: Any) -> int | None:
    """Returns the status inside an error that came after an HTTP status of 200."""
    match body:
        case {"error": {"code": int(code)}} | {"code": int(code)} if 400 <= code < 600:
            return code
    return None


def _chain(error: BaseException | None) -> list[BaseException]:
    return [error, *_chain(error.__cause__)] if error else []
