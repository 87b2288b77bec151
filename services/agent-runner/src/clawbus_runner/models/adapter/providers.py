"""What every kind of call through litellm needs: its address, its key, its connections and its errors."""

import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import httpx

from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError
from clawbus_common.events.session import Json
from clawbus_common.text.i18n import tr
from clawbus_runner.local.errors import LocalModelError
from clawbus_runner.local.pool import LocalModels
from clawbus_runner.models.adapter.internals import transport_for
from clawbus_runner.models.adapter.transport import ProviderTransport
from clawbus_runner.models.catalogue.prices import price_of
from clawbus_runner.models.catalogue.routes import MissingKey, Routes, Target, key_variable
from clawbus_runner.models.failures.faults import FaultContext, ProviderFault, classify
from clawbus_runner.models.parsing.exchange import Exchange
from clawbus_runner.money.usage import Price

LOCAL_TIMEOUT_SECONDS = 900


class Providers:
    """Resolves a model's name to a `Target`, and holds the HTTP client and the local models that calls share."""

    def __init__(self, litellm: Any, config: LiveConfig) -> None:
        self.routes = Routes(litellm)
        self.http = httpx.AsyncClient(transport=ProviderTransport(config, transport_for), trust_env=False)
        self._litellm = litellm
        self._config = config
        self._local = LocalModels()
        self._exported: Mapping[str, str] = {}
        litellm.aclient_session = self.http

    async def aclose(self) -> None:
        await self._local.aclose()
        await self.http.aclose()
        await self._litellm.close_litellm_async_clients()

    def is_local(self, ref: str) -> bool:
        return self._config.current.models.is_local(ref)

    def price(self, ref: str) -> Price | None:
        return price_of(self._litellm, self._config.current.models, ref)

    async def target(self, ref: str) -> Target:
        """Returns where and how to call a model, starting it if it is local. Raises `ProviderFault`."""
        models = self._config.current.models
        self.export_environment()
        try:
            if not self.is_local(ref):
                return self.routes.target(ref, models, self._config.environment)
            model_id = ref.partition("/")[2]
            endpoint = await self._local.endpoint(model_id)
        except MissingKey as error:
            raise ProviderFault("unusable", str(error), cause="key") from None
        except (ClawbusError, LocalModelError) as error:
            raise ProviderFault("unusable", str(error)) from None
        return Target("openai", model_id, LOCAL_TIMEOUT_SECONDS, endpoint.base_url, endpoint.api_key)

    def fault(
        self, error: Exception, ref: str, target: Target, exchange: Exchange | None = None
    ) -> ProviderFault:
        """Turns an error of a call into a `ProviderFault` that names the provider's host and key."""
        name = ref.partition("/")[0]
        host = urlsplit(target.base_url or "").netloc.rpartition("@")[2] or name
        listed = name in self._config.current.models.providers
        hint = (
            f"models.providers.{name}.apiKey"
            if listed
            else tr("{variable} in the home's .env", variable=key_variable(name))
        )
        return classify(error, exchange or Exchange(), FaultContext(host, hint, self._config.redactor))

    def export_environment(self) -> None:
        """Copies the home's variables into the process, the only place where litellm finds a cloud's credentials."""
        environment = self._config.environment
        if self._exported is not environment:
            for name in self._exported.keys() - environment.keys():
                os.environ.pop(name, None)
            os.environ.update(environment)
            self._exported = environment


def call_options(target: Target, seconds: float) -> Json:
    """Returns the arguments that every kind of litellm call takes."""
    return {
        "api_base": target.base_url,
        "api_key": target.api_key,
        "extra_headers": dict(target.headers) or None,
        "timeout": seconds,
        "max_retries": 0,
    }
