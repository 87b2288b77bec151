"""What the user is told for each cause of a failed call. A problem follows the model's name and a colon."""

from typing import NamedTuple

from clawbus_common.events.session import ModelFault
from clawbus_common.text.i18n import translatable
from clawbus_runner.models.catalogue.quirks import Cause

BROKEN_CALL = translatable("it made a tool call that its provider could not read")
BROKE_OFF = translatable("the answer broke off before its end.")


class Explanation(NamedTuple):
    """One cause's kind of fault, what happened, and what the user can do."""

    fault: ModelFault
    problem: str
    remedy: str = ""


EXPLANATIONS: dict[Cause, Explanation] = {
    "key": Explanation(
        "unusable",
        translatable("the API key is missing or was refused"),
        translatable("Check {key}, and that it was issued for {host}."),
    ),
    "key_limit": Explanation(
        "unusable",
        translatable("the key has reached its own spending limit"),
        translatable("Raise that limit in the provider's console, or use another key."),
    ),
    "credit": Explanation(
        "unusable",
        translatable("{host} wants payment: the account has no credit"),
        translatable("Top up its balance, or check its billing."),
    ),
    "quota": Explanation(
        "unusable",
        translatable("the plan's quota for this model is used up"),
        translatable(
            "Check the plan and its billing, wait until the quota is renewed, or choose another model."
        ),
    ),
    "region": Explanation(
        "unusable",
        translatable("{host} does not serve this country or region"),
        translatable("Choose another provider, or set HTTPS_PROXY to a proxy in a region that it serves."),
    ),
    "account": Explanation(
        "unusable",
        translatable("the account is suspended or not fully set up"),
        translatable("See to it in the provider's console."),
    ),
    "permission": Explanation(
        "unusable",
        translatable("{host} does not permit this key to use the model"),
        translatable(
            "Check {key}, and the key's permissions and allowed addresses in the provider's console."
        ),
    ),
    "model": Explanation(
        "unusable",
        translatable("{host} has no such model, or has retired it"),
        translatable("Check the model's name and baseUrl."),
    ),
    "tools": Explanation(
        "unusable",
        translatable("the model does not support tools"),
        translatable("Choose one that does, or turn on tool calling in its server."),
    ),
    "max_tokens": Explanation(
        "rejected",
        translatable("the model cannot write answers as long as we allow"),
        translatable("Give it a lower maxTokens in its provider's `models`."),
    ),
    "address": Explanation(
        "unusable",
        translatable("{host} has no model API at this address"),
        translatable("Check baseUrl, which mostly ends in /v1, its http or https, and `api`."),
    ),
    "firewall": Explanation(
        "unusable",
        translatable("a firewall in front of {host} turned the request away"),
        translatable(
            "Check baseUrl. If it blocks this region or network, set HTTPS_PROXY in the home's .env."
        ),
    ),
    "certificate": Explanation(
        "unusable",
        translatable("the TLS certificate of {host} cannot be verified"),
        translatable("Check baseUrl and this machine's clock. For a private authority, set SSL_CERT_FILE."),
    ),
    "proxy": Explanation(
        "transient",
        translatable("the proxy does not let us through to {host}"),
        translatable("Check HTTPS_PROXY, with its port and password, or list the host in NO_PROXY."),
    ),
    "network": Explanation(
        "transient",
        translatable("cannot connect to {host}"),
        translatable("Check the network, the proxy and baseUrl."),
    ),
    "busy": Explanation("transient", translatable("{host} is limiting the rate of requests, with {status}")),
    "outage": Explanation("transient", translatable("{host} failed with {status}")),
    "overflow": Explanation("overflow", translatable("the request does not fit its context window")),
    "moderation": Explanation(
        "refusal",
        translatable("the provider's content filter refused this conversation"),
        translatable("Reword it, or send /new."),
    ),
    "broken_call": Explanation("transient", BROKEN_CALL),
    "out_of_tokens": Explanation(
        "rejected",
        translatable("it reached the output limit before it had answered"),
        translatable("Raise its maxTokens."),
    ),
    "request": Explanation("rejected", translatable("the provider refused the request")),
}
