"""A stand-in for ClawHub's API, and ways to make skills.

It also answers requests for absolute URLs, so it can play the proxy in front of itself.
"""

import io
import zipfile
from dataclasses import dataclass, field

from aiohttp import web


def skill_text(name, *, description="Does a thing.", more="", body="Do it."):
    return f"---\nname: {name}\ndescription: {description}\n{more}\n---\n{body}\n"


def write_skill(folder, *, text=None, **parts):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text(text or skill_text(folder.name, **parts))
    return folder


def zipped(files):
    """Each name is a string or a `ZipInfo`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


@dataclass
class Listing:
    versions: dict = field(default_factory=dict)
    moderation: dict | None = None
    flagged_versions: set = field(default_factory=set)


class FakeHub:
    def __init__(self):
        self.listings = {}
        self.requests = []

    def publish(self, slug, files, *, version="1.0.0", owner="acme"):
        listing = self.listings.setdefault((owner, slug), Listing())
        listing.versions[version] = files if isinstance(files, bytes) else zipped(files)
        return listing

    @property
    def downloads(self):
        return [url for url in self.requests if url.path.endswith("/download")]

    async def __aenter__(self):
        @web.middleware
        async def note(request, handler):
            self.requests.append(request.url)
            return await handler(request)

        app = web.Application(middlewares=[note])
        app.router.add_get("/api/v1/search", self._search)
        app.router.add_get("/api/v1/skills/{slug}", self._skill)
        app.router.add_get("/api/v1/skills/{slug}/versions/{version}", self._version)
        app.router.add_get("/api/v1/download", self._download)
        app.router.add_get("/storage", self._storage)
        self._runner = web.AppRunner(app)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def _find(self, request):
        asked = {**request.query, **request.match_info}
        found = [
            (owner, listing)
            for (owner, slug), listing in self.listings.items()
            if slug == asked["slug"] and asked.get("ownerHandle", owner) == owner
        ]
        if len(found) > 1:
            raise web.HTTPConflict(text='{"code": "AMBIGUOUS_SKILL_SLUG", "message": "Ambiguous"}')
        if not found or ("version" in asked and asked["version"] not in found[0][1].versions):
            raise web.HTTPNotFound(text="Skill not found")
        return found[0]

    async def _search(self, request):
        results = [
            {
                "slug": slug,
                "ownerHandle": owner,
                "summary": f"About {slug}\x1b[2J",
                "version": None,
                "score": 1,
                "install": {"kind": "clawhub", "reference": f"{owner}/{slug}", "sourceUrl": None},
            }
            for owner, slug in self.listings
            if all(word in slug for word in request.query["q"].split())
        ]
        # The hub also lists the skills of skills.sh, which it cannot serve.
        mirrored = {"kind": "skills-sh", "reference": "skills-sh:mirror/skills/any", "sourceUrl": None}
        results += [each | {"ownerHandle": "mirror", "install": mirrored} for each in results]
        return web.json_response({"results": results[: int(request.query["limit"])]})

    async def _skill(self, request):
        owner, listing = self._find(request)
        return web.json_response(
            {
                "skill": {"slug": request.match_info["slug"]},
                "latestVersion": {"version": list(listing.versions)[-1], "changelog": ""},
                "owner": {"handle": owner},
                "moderation": listing.moderation,
            }
        )

    async def _version(self, request):
        version = request.match_info["version"]
        status = "malicious" if version in self._find(request)[1].flagged_versions else "clean"
        return web.json_response({"version": {"version": version, "security": {"status": status}}})

    async def _download(self, request):
        self._find(request)
        raise web.HTTPFound(f"/storage?{request.rel_url.raw_query_string}")

    async def _storage(self, request):
        archive = self._find(request)[1].versions[request.query["version"]]
        return web.Response(body=archive, content_type="application/zip")
