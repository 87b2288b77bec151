"""ClawHub's HTTP API, or that of a mirror."""

import asyncio
import re
from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr
from clawbus_runner.skill_installer.contents import LARGEST, TOO_LARGE
from clawbus_runner.web.client import web_client, why_unreachable

DEFAULT_URL = "https://clawhub.ai"
REFERENCE = re.compile(r"(?:@?(?P<owner>\w[\w.-]*)/)?(?P<slug>\w[\w.-]*)(?:@(?P<version>\w[\w.+-]*))?")
FLAGS = ("suspicious", "malicious")


class HubResponse(BaseModel):
    """A part of the hub's JSON, whose keys are camelCase."""

    model_config = ConfigDict(alias_generator=to_camel)


class Installation(HubResponse):
    kind: str = "clawhub"


class HubResult(HubResponse):
    """A skill that a search found."""

    slug: str
    owner_handle: str | None = None
    display_name: str | None = None
    summary: str | None = None
    version: str | None = None
    install: Installation | None = Field(default=None, exclude=True)

    @property
    def reference(self) -> str:
        return f"@{self.owner_handle}/{self.slug}" if self.owner_handle else self.slug


class Results(HubResponse):
    results: list[HubResult]


class Moderation(HubResponse):
    """The hub's verdict on a skill's newest version."""

    is_suspicious: bool = False
    is_malware_blocked: bool = False
    verdict: str | None = None


class Security(HubResponse):
    """The hub's verdict on one version."""

    status: str | None = None


class Version(HubResponse):
    version: str
    security: Security | None = None


class Owner(HubResponse):
    handle: str | None = None


class Listing(HubResponse):
    """What the hub says about one skill."""

    latest_version: Version | None = None
    owner: Owner | None = None
    moderation: Moderation | None = None


class VersionListing(HubResponse):
    version: Version | None = None


A = TypeVar("A", bound=HubResponse)


def hub_url(config: LiveConfig) -> str:
    """Returns the address of the hub to use."""
    url = config.current.skills.hub_url or config.environment.get("CLAWHUB_REGISTRY", DEFAULT_URL)
    return url.rstrip("/")


class Hub:
    """Searches a hub, and downloads skills from it."""

    def __init__(self, url: str, environment: Mapping[str, str]) -> None:
        self._url = url
        self._environment = environment

    def search(self, query: str, limit: int) -> list[HubResult]:
        """Leaves out what the hub only mirrors from skills.sh: here, that name may be someone else's skill."""
        found = self._ask(Results, "search", q=query, limit=limit, nonSuspiciousOnly="true").results
        return [each for each in found if not (each.install and each.install.kind == "skills-sh")]

    def download(self, slug: str, owner: str | None, version: str | None) -> tuple[HubResult, bytes]:
        """Returns which skill it was, exactly, and its archive. Refuses one that the hub has flagged."""
        listing = self._ask(Listing, f"skills/{quote(slug)}", ownerHandle=owner)
        owner = owner or (listing.owner and listing.owner.handle) or None
        moderation = listing.moderation or Moderation()
        if moderation.is_malware_blocked or moderation.is_suspicious or moderation.verdict in FLAGS:
            raise ClawbusError(
                tr("The hub has flagged {slug} as malware, so it was refused.", slug=slug)
                if moderation.is_malware_blocked
                else tr("The hub has flagged {slug} as suspicious, so it was refused.", slug=slug)
            )
        if version:
            # The listing's verdict is about the newest version.
            path = f"skills/{quote(slug)}/versions/{quote(version, safe='')}"
            found = self._ask(VersionListing, path, ownerHandle=owner).version
        else:
            found = listing.latest_version
        if not found:
            raise ClawbusError(
                tr("The hub has no archive of {slug}. Install it from its git URL.", slug=slug)
            )
        if found.security and found.security.status in FLAGS:
            raise ClawbusError(
                tr(
                    "The hub has flagged version {version} of {slug}, so it was refused.",
                    version=version,
                    slug=slug,
                )
            )
        archive = self._get("download", slug=slug, version=found.version, ownerHandle=owner)
        return HubResult.model_validate(
            {"slug": slug, "ownerHandle": owner, "version": found.version}
        ), archive

    def _ask(self, shape: type[A], path: str, **query: Any) -> A:
        try:
            return shape.model_validate_json(self._get(path, **query))
        except ValidationError:
            raise ClawbusError(
                tr("{url} does not answer as ClawHub does. Check skills.hubUrl.", url=self._url)
            ) from None

    def _get(self, path: str, **query: Any) -> bytes:
        try:
            url = httpx2.URL(f"{self._url}/api/v1/{path}", params={k: v for k, v in query.items() if v})
            return asyncio.run(self._receive(url))
        except httpx2.InvalidURL as error:
            raise ClawbusError(
                tr("Cannot ask {url}: {error}. Check skills.hubUrl.", url=self._url, error=error)
            ) from None
        except httpx2.HTTPError as error:
            raise ClawbusError(why_unreachable(error, url, self._environment)) from None

    async def _receive(self, url: httpx2.URL) -> bytes:
        timeout = httpx2.Timeout(60, connect=15)
        async with (
            web_client(self._environment, timeout=timeout, follow_redirects=True) as client,
            client.stream("GET", url) as response,
        ):
            return await _body(response)


async def _body(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > LARGEST:
            raise ClawbusError(tr(TOO_LARGE))
    match response.status_code:
        case 200:
            return bytes(body)
        case 404:
            problem = tr("The hub has no such skill or version. Find one with `clawbus skills search`.")
        case 409 if b"AMBIGUOUS" in body:
            problem = tr(
                "The hub has several skills of that name. Write @owner/name, as `clawbus "
                "skills search` shows it."
            )
        case 429:
            seconds = response.headers.get("retry-after", "60")
            problem = tr("The hub is busy. Try again in {seconds} seconds.", seconds=seconds)
        case status:
            said = " ".join(body[:300].decode(errors="replace").split())
            problem = tr("The hub answered {status}: {said}", status=status, said=said)
    raise ClawbusError(problem)
