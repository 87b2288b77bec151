"""Sorts a provider's failure by what can be done about it, and words it for the user."""

import re
from contextlib import suppress

from clawbus_common.events.session import ModelFault
from clawbus_common.redaction import Redactor
from clawbus_runner.models.usage import Reported

LONGEST_REASON = 400
BROKE_OFF = "the answer broke off before its end."
LIBRARY_PREFIX = re.compile(r"^(?:(?:litellm\.)?\w+(?:Error|Exception|Timeout)\s*[:-]\s*)+")
OVERFLOW = re.compile(
    r"context.(?:length|window|size|limit)|(?:prompt|input)(?: is)? too long|too many tokens|token limit"
    r"|range of input length|maximum (?:prompt length|number of tokens allowed)|tokens exceed"
    r"|reduce the length of the messages|prompt exceeds max length|prompt ?超长|exceed max message tokens"
    r"|request_too_large|request exceeds the maximum size",
    re.IGNORECASE,
)
UNREADABLE = re.compile(
    r"error parsing chunk|unable to get json response|error converting to valid response"
    r"|invalid response object",
    re.IGNORECASE,
)
BAD_KEY = re.compile(
    r"api.key (?:is )?(?:not valid|invalid|expired)|(?:invalid|incorrect) api.key", re.IGNORECASE
)
NO_CREDIT = re.compile(r"credit balance|insufficient.(?:quota|balance)|arrearage|余额不足", re.IGNORECASE)
HUNG_UP = re.compile(r"disconnected|connection reset|payload is not completed", re.IGNORECASE)
NO_CONNECTION = re.compile(
    r"connection (?:error|refused|timeout)|cannot connect|connect\w* timed out", re.IGNORECASE
)


class ProviderFault(Exception):
    def __init__(
        self,
        fault: ModelFault,
        reason: str,
        retry_after: float | None = None,
        *,
        billed: bool = False,
        reported: Reported | None = None,
    ) -> None:
        super().__init__(reason)
        self.fault = fault
        self.retry_after = retry_after
        self.billed = billed
        """The provider may have done the work, and may charge for it."""
        self.reported = reported
        """What the call used, where an answer came and was of no use."""


def classify(error: Exception, place: str, key_hint: str, redactor: Redactor) -> ProviderFault:
    kind = type(error).__name__
    status = getattr(error, "status_code", None)
    whole = redactor.text(str(error)).split("Traceback (most recent")[0].strip()
    if status == 200 or UNREADABLE.search(whole):
        # litellm quotes the answer, which may hold reasoning.
        return ProviderFault(
            "transient", "the answer broke off, or could not be read. Is baseUrl right?", billed=True
        )
    said = _shortened(whole)
    # A limit on tokens a minute is worded much like an overflow, but passes.
    may_overflow = status != 429 and "<html" not in whole.lower()
    if status == 413 or (may_overflow and (kind == "ContextWindowExceededError" or OVERFLOW.search(whole))):
        return ProviderFault("overflow", f"the request does not fit its context window ({said}).")
    if status in (401, 403) or BAD_KEY.search(whole):
        return ProviderFault("unusable", f"the API key is missing or was refused ({said}). Check {key_hint}.")
    if status == 402 or NO_CREDIT.search(whole):
        return ProviderFault("unusable", f"{place} wants payment ({said}). Check the account's balance.")
    if status == 404:
        return ProviderFault(
            "unusable", f"{place} answered 404 ({said}). Check the model's name and baseUrl."
        )
    if status in (400, 422):
        return ProviderFault("rejected", f"the provider refused the request ({said}).")
    if "stream ended" in whole.lower():
        return ProviderFault("transient", BROKE_OFF, billed=True)
    if NO_CONNECTION.search(whole) or kind == "Timeout":
        return ProviderFault(
            "transient", f"cannot connect to {place}. Check the network, the proxy and baseUrl."
        )
    if kind == "TimeoutError":
        return ProviderFault("transient", f"{place} did not answer in time.", billed=True)
    hung_up = kind == "APIConnectionError" or bool(HUNG_UP.search(whole))
    reason = f"{place} failed with {status or kind} ({said})."
    return ProviderFault("transient", reason, _retry_after(error), billed=hung_up)


def _shortened(whole: str) -> str:
    if "<html" in whole.lower():
        return "an HTML error page"
    return " ".join(LIBRARY_PREFIX.sub("", whole).split())[:LONGEST_REASON].encode(errors="replace").decode()


def _retry_after(error: Exception) -> float | None:
    headers = getattr(error, "litellm_response_headers", None) or getattr(
        getattr(error, "response", None), "headers", {}
    )
    with suppress(TypeError, ValueError):
        return max(0.0, float(headers.get("retry-after", "")))
    return None
