"""Sorts a provider's failure by what can be done about it, and words it for the user."""

import re
from dataclasses import dataclass
from typing import Any

from clawbus_common.events.session import ModelFault
from clawbus_common.text.redaction import Redactor
from clawbus_runner.models import quirks
from clawbus_runner.models.delays import delay_asked_for
from clawbus_runner.models.exchange import Exchange
from clawbus_runner.models.quirks import Cause
from clawbus_runner.models.usage import Reported

LONGEST_REASON = 400
LONGEST_WORDS = 4000
BROKEN_CALL = "it made a tool call that its provider could not read"
BROKE_OFF = "the answer broke off before its end."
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

EXPLANATIONS: dict[Cause, tuple[ModelFault, str, str]] = {
    "key": ("unusable", "the API key is missing or was refused", "Check {key}, and that it was issued for {place}."),
    "key_limit": (
        "unusable", "the key has reached its own spending limit",
        "Raise that limit in the provider's console, or use another key.",
    ),
    "credit": (
        "unusable", "{place} wants payment: the account has no credit",
        "Top up its balance, or check its billing.",
    ),
    "quota": (
        "unusable", "the plan's quota for this model is used up",
        "Check the plan and its billing, wait until the quota is renewed, or choose another model.",
    ),
    "region": (
        "unusable", "{place} does not serve this country or region",
        "Choose another provider, or set HTTPS_PROXY to a proxy in a region that it serves.",
    ),
    "account": ("unusable", "the account is suspended or not fully set up", "See to it in the provider's console."),
    "permission": (
        "unusable", "{place} does not permit this key to use the model",
        "Check {key}, and the key's permissions and allowed addresses in the provider's console.",
    ),
    "model": ("unusable", "{place} has no such model, or has retired it", "Check the model's name and baseUrl."),
    "tools": (
        "unusable", "the model does not support tools",
        "Choose one that does, or turn on tool calling in its server.",
    ),
    "max_tokens": (
        "rejected", "the model cannot write answers as long as we allow",
        "Give it a lower maxTokens in its provider's `models`.",
    ),
    "address": (
        "unusable", "{place} has no model API at this address",
        "Check baseUrl, which mostly ends in /v1, its http or https, and `api`.",
    ),
    "firewall": (
        "unusable", "a firewall in front of {place} turned the request away",
        "Check baseUrl. If it blocks this region or network, set HTTPS_PROXY in the home's .env.",
    ),
    "certificate": (
        "unusable", "the TLS certificate of {place} cannot be verified",
        "Check baseUrl and this machine's clock. For a private authority, set SSL_CERT_FILE.",
    ),
    "proxy": (
        "transient", "the proxy does not let us through to {place}",
        "Check HTTPS_PROXY, with its port and password, or list the host in NO_PROXY.",
    ),
    "network": ("transient", "cannot connect to {place}", "Check the network, the proxy and baseUrl."),
    "busy": ("transient", "{place} is limiting the rate of requests, with {status}", ""),
    "outage": ("transient", "{place} failed with {status}", ""),
    "overflow": ("overflow", "the request does not fit its context window", ""),
    "moderation": ("refusal", "the provider's content filter refused this conversation", "Reword it, or send /new."),
    "broken_call": ("transient", BROKEN_CALL, ""),
    "out_of_tokens": ("rejected", "it reached the output limit before it had answered", "Raise its maxTokens."),
    "request": ("rejected", "the provider refused the request", ""),
}  # fmt: skip
"""What kind of fault each cause is, what happened, and the cure."""


class ProviderFault(Exception):
    def __init__(
        self,
        fault: ModelFault,
        reason: str,
        retry_after: float | None = None,
        *,
        billed: bool = False,
        finished: bool = False,
        reported: Reported | None = None,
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
class Callee:
    place: str
    key_hint: str
    redactor: Redactor


def classify(error: Exception, exchange: Exchange, callee: Callee) -> ProviderFault:
    """Goes by the provider's own response, and by litellm's account of it where that was not seen."""
    whole = str(exchange.failure or error).split("Traceback (most recent")[0].strip()
    status = exchange.status or getattr(error, "status_code", None)
    if exchange.error is None:
        if fault := _without_an_error_body(error, whole, exchange, callee):
            return fault
    elif status == 200:
        status = _inner_status(exchange.error) or getattr(error, "status_code", None)
    body = LIBRARY_PREFIX.sub("", whole) if exchange.error is None else exchange.error
    is_page = isinstance(body, str) and bool(re.search(r"<html|<!doctype", body, re.IGNORECASE))
    words = "" if is_page else words_of(body)
    cause = _cause(status, words, is_page, type(error).__name__)
    said = "an HTML error page" if is_page else _message_of(body) or words
    headers = exchange.headers or getattr(getattr(error, "response", None), "headers", None) or {}
    fault = _explained(cause, callee, said, status or type(error).__name__)
    if cause in ("busy", "outage", "quota") and not quirks.USED_UP_FOR_THE_DAY.search(words):
        fault.retry_after = delay_asked_for(headers, "" if is_page else body, limited=status == 429)
    if fault.retry_after is not None:
        fault.fault = "transient"
    broke_off = exchange.status == 200 and exchange.streamed and cause in ("outage", "moderation")
    hung_up = exchange.status is None and cause == "outage"
    hung_up = hung_up and (type(error).__name__ == "APIConnectionError" or bool(HUNG_UP.search(whole)))
    fault.billed = broke_off or hung_up or cause == "broken_call" or status in GATEWAY_TIMEOUTS
    return fault


def words_of(body: Any) -> str:
    """All that an error's body says, without the part of our request that it may quote."""
    if isinstance(body, dict):
        body = [
            value for key, value in body.items() if key not in ("input", "flagged_input", "failed_generation")
        ]
    text = " ".join(map(words_of, body)) if isinstance(body, list) else "" if body is None else str(body)
    return " ".join(text[:LONGEST_WORDS].split())


def _without_an_error_body(
    error: Exception, whole: str, exchange: Exchange, callee: Callee
) -> ProviderFault | None:
    kind = type(error).__name__
    if exchange.status == 200 and "html" in exchange.headers.get("content-type", ""):
        return _explained("address", callee, "it sent a web page")
    if kind == "TimeoutError":
        return ProviderFault("transient", f"{callee.place} did not answer in time.", billed=True)
    if 200 in (exchange.status, getattr(error, "status_code", None)) or UNREADABLE.search(whole):
        # litellm quotes the answer, which may hold reasoning.
        if exchange.streamed:
            return ProviderFault("transient", BROKE_OFF, billed=True)
        reason = "the answer broke off, or could not be read. Is baseUrl right?"
        return ProviderFault("transient", reason, billed=True, finished=True)
    if BAD_CERTIFICATE.search(whole):
        return _explained("certificate", callee)
    if NOT_TLS.search(whole):
        return _explained("address", callee, "it does not speak https")
    if exchange.failure and any("Proxy" in type(each).__name__ for each in _chain(exchange.failure)):
        return _explained("proxy", callee, whole if type(exchange.failure).__name__ == "ProxyError" else "")
    if exchange.status is None and (NO_CONNECTION.search(whole) or kind == "Timeout"):
        return _explained("network", callee)
    return None


def _cause(status: int | None, words: str, is_page: bool, kind: str) -> Cause:
    if is_page and status in (400, 403, 404):
        return "firewall" if status == 403 else "address"
    worded = quirks.meanings(quirks.WORDINGS, words)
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


def _explained(cause: Cause, callee: Callee, said: str = "", status: object = None) -> ProviderFault:
    fault, problem, cure = EXPLANATIONS[cause]
    said = " ".join(callee.redactor.text(said).split())[:LONGEST_REASON].encode(errors="replace").decode()
    problem, cure = (
        text.format(place=callee.place, key=callee.key_hint, status=status) for text in (problem, cure)
    )
    reason = f"{problem}{f' ({said})' if said else ''}. {cure}".strip()
    return ProviderFault(fault, reason, cause=cause, said=said)


def _message_of(body: Any) -> str:
    """OpenRouter's own message says little, and has the maker's beside it."""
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
    """Of an error that came after a status of 200."""
    match body:
        case {"error": {"code": int(code)}} | {"code": int(code)} if 400 <= code < 600:
            return code
    return None


def _chain(error: BaseException | None) -> list[BaseException]:
    return [error, *_chain(error.__cause__)] if error else []
