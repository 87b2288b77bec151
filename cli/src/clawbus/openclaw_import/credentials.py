"""OpenClaw's stores of secrets: references in its config, token files and the providers' auth profiles."""

from collections.abc import Iterator
from typing import Any

from clawbus.openclaw_import.shapes import Tree, at, listed, made
from clawbus.openclaw_import.source import OpenClawHome
from clawbus.openclaw_import.variables import NAME, Variables
from clawbus.settings.presets import BY_SUBSCRIPTION
from clawbus_common.config.loading import SECRET_NAME
from clawbus_common.config.source import VARIABLE, Key, dotted
from clawbus_common.text.i18n import tr
from clawbus_runner.public import key_variable

KEY_FIELDS = ("keyRef", "tokenRef", "key", "token", "apiKey")


class Credentials:
    """Resolves the secrets that OpenClaw's config refers to, and saves its providers' keys in `.env`."""

    def __init__(self, source: OpenClawHome, tree: Tree, variables: Variables) -> None:
        self._source = source
        self._variables = variables
        self._vaults = at(tree.pop("secrets", None), "providers")
        self._order = at(tree.get("auth"), "order")
        self.logins = {
            str(profile.get("provider"))
            for profile in map(at, at(tree.pop("auth", None), "profiles").values())
            if profile.get("mode") == "oauth"
        }
        """The providers that OpenClaw had a subscription's login for."""

    def fill_in(self, data: Any, key: Key = ()) -> None:
        """Puts in the place of each reference what it stands for."""
        if isinstance(data, list):
            for index, item in enumerate(data):
                self.fill_in(item, (*key, index))
        for name, value in list(at(data).items()):
            if name == "tokenFile" and key[:2] == ("channels", "telegram"):
                del data[name]
                name, value = "botToken", self._file(str(value), dotted((*key, name))) or data.get("botToken")
            elif isinstance(value, dict) and {"source", "id"} <= value.keys() <= {"source", "id", "provider"}:
                value = self._referred(value, dotted((*key, name)))
            elif (
                isinstance(value, str)
                and SECRET_NAME.search(name)
                and NAME.fullmatch(value.removeprefix("$"))
            ):
                is_variable = value[0] == "$" or value.endswith("_API_KEY") or value in self._variables.theirs
                value = f"${{{value.removeprefix('$')}}}" if is_variable else value
            else:
                self.fill_in(value, (*key, name))
                continue
            data[name] = value
            if value is None:
                del data[name]

    def take_profiles(self, tree: Tree) -> None:
        """Saves the providers' keys. Of several, the one that OpenClaw tried first is used."""
        used: dict[str, str] = {}
        for place, profile in sorted(self._profiles(), key=self._rank):
            provider, kind = str(profile.get("provider")), profile.get("type") or profile.get("mode")
            if kind == "oauth" or provider in BY_SUBSCRIPTION or (kind, provider) == ("token", "anthropic"):
                self.logins.add(provider)
                continue
            key = next(filter(None, map(profile.get, KEY_FIELDS)), None)
            if isinstance(key, dict):
                key = self._referred(key, place)
            if isinstance(key, str) and (named := VARIABLE.fullmatch(key)):
                key = self._variables.theirs.get(named[2]) or self._variables.environment.get(named[2])
            if not key or not isinstance(key, str):
                continue
            name = self._variables.keep(place, key_variable(provider), key.strip())
            settings = at(tree, "models", "providers", provider)
            if (
                provider not in used
                and "apiKey" not in settings
                and (settings or name != key_variable(provider))
            ):
                settings = made(tree, "models", "providers", provider)
                settings["apiKey"] = f"${{{name}}}"
            if used.setdefault(provider, settings.get("apiKey", f"${{{name}}}")) != f"${{{name}}}":
                self._source.report.behaviour.append(
                    tr(
                        "A provider has one key here. A further one for {provider} is kept, "
                        "unused, as {name}.",
                        provider=provider,
                        name=name,
                    )
                )

    def _rank(self, found: tuple[str, Tree]) -> int:
        order = listed(self._order.get(str(found[1].get("provider"))))
        return next((rank for rank, name in enumerate(order) if found[0].endswith(f" {name}")), len(order))

    def _profiles(self) -> Iterator[tuple[str, Tree]]:
        for owner, store in self._stores():
            for name, profile in at(at(store).get("profiles", store)).items():
                if isinstance(profile, dict):
                    yield f"{owner} profile {name}", {"provider": name.partition(":")[0]} | profile

    def _stores(self) -> Iterator[tuple[str, Any]]:
        source = self._source
        for row in source.rows(source.database, "config_machine_state"):
            if row.get("state_key") == "authProfiles.store":
                yield (
                    "the shared",
                    source.parse(
                        row.get("value_json"), tr("The auth store in {database}", database=source.database)
                    ),
                )
        for row in source.rows(source.database, "auth_profile_stores"):
            yield (
                "the shared",
                source.parse(
                    row.get("store_json"), tr("The auth store in {database}", database=source.database)
                ),
            )
        for folder in sorted(source.root.glob("agents/*/agent"), key=lambda f: (f.parent.name != "main", f)):
            owner, database = f"{folder.parent.name}'s", folder / "openclaw-agent.sqlite"
            for row in source.rows(database, "auth_profile_store"):
                yield (
                    owner,
                    source.parse(
                        row.get("store_json"), tr("The auth store in {database}", database=database)
                    ),
                )
            yield owner, source.json(folder / "auth-profiles.json")
            yield f"{owner} older", source.json(folder / "auth.json")
        self.logins.update(at(source.json(source.root / "credentials/oauth.json")))

    def _referred(self, reference: Tree, place: str) -> str | None:
        source, kind, name = self._source, reference.get("source"), str(reference.get("id"))
        value: Any = None
        if kind == "env":
            value = f"${{{name}}}"
        elif kind == "store":
            rows = source.rows(source.database, "secret_store_entries")
            values = [
                row.get("value") for row in rows if row.get("name") == name and not row.get("deleted_at_ms")
            ]
            value = next(iter(values), None)
        elif kind == "file":
            vault = at(self._vaults, str(reference.get("provider", "default")))
            value = self._file(str(vault.get("path")), place)
            if value and vault.get("mode") != "singleValue":
                value = source.parse(value, tr("The file of secrets for {place}", place=place))
                for part in name.split("/")[1:]:
                    value = at(value).get(part.replace("~1", "/").replace("~0", "~"))
        if isinstance(value, str):
            return value
        source.report.problems.append(
            tr(
                "The secret for {place} comes from a command, which the import does not run. Put "
                "it in .env, and name it there.",
                place=place,
            )
            if kind == "exec"
            else tr("The secret for {place} was not found. Put it in .env, and name it there.", place=place)
        )
        return None

    def _file(self, written: str, place: str) -> str | None:
        file = self._source.locate(written)
        if file is None:
            self._source.report.problems.append(
                tr("{place} names the file {written}, which is not here.", place=place, written=written)
            )
        return (self._source.text(file) or "").strip() if file else None
