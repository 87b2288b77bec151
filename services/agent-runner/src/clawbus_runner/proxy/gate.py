"""Decides whether a command may reach a host, and by which way."""

import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from clawbus_common.config.live import LiveConfig
from clawbus_common.events import subjects
from clawbus_common.events.grants import Grant
from clawbus_common.home.command_folder import CommandFolder, commands_folder
from clawbus_common.home.paths import Home
from clawbus_runner.proxy.commands import note_refusal, refusal
from clawbus_runner.proxy.registries import registries_of
from clawbus_runner.proxy.tickets import Task, Ticket
from clawbus_runner.proxy.upstream import Route, Target, Unreachable
from clawbus_runner.web.addresses import authority, is_listed, is_loopback, may_be_public
from clawbus_runner.web.proxies import proxy_for
from clawbus_runner.web.rules import (
    MOST_ADDRESSES_TRIED,
    NotPublic,
    Resolver,
    addresses_of,
    public_addresses,
    system_resolver,
)


class NoTicket(Exception):
    """A host needs a grant, and the request has no credentials. Some clients send them only when told."""


class Refused(Exception):
    """A command may not reach a host. The model reads the message."""


@dataclass(frozen=True)
class Gate:
    """Opens the registries to every command, and other hosts to those that have a grant."""

    live: LiveConfig
    task_grants: Callable[[Task], Awaitable[tuple[Grant, ...]]]
    is_running: Callable[[Task], Awaitable[bool]]
    dial: Callable[[Home, str, int], Awaitable[socket.socket | None]]
    """Connects to a port on an agent's own loopback."""
    resolve: Resolver = system_resolver

    async def route(self, ticket: Ticket | None, target: Target) -> Route:
        """Returns the way to a host. Raises `NoTicket`, `Refused` or `Unreachable`."""
        settings, registries = self.live.current.tools.web.fetch, registries_of(self.live)
        host, port = target.host, target.port
        if host == "localhost" and registries.find("127.0.0.1", port):
            host = "127.0.0.1"
        # In a tunnel without TLS, a request could name any other host at the registry's CDN.
        is_blind = target.scheme == "https" and port == 80 and may_be_public(host)
        registry = None if is_blind else registries.find(host, port)
        allowed = is_listed(host, port, settings.allowed_hosts) or bool(registry and registry.may_be_private)
        if not registry:
            if not ticket:
                raise NoTicket
            granted = await self.grants(ticket, target)
            if not (granted and allowed):
                if is_loopback(host) and (own := await self.dial(self.live.home, ticket.agent, port)):
                    return Route(connected=own)
                allowed = allowed or await self._has_network(ticket.task)
                if is_loopback(host) and not allowed:
                    raise Unreachable(
                        "nothing listens there in the workbench, and the host's own ports are closed"
                    )
            if not granted:
                # No name is looked up before it is granted, since a look-up can carry data out.
                raise self._refusal(ticket, target, private=not (allowed or may_be_public(host)))
        environment = self.live.environment
        proxy = proxy_for(target, environment)
        if not proxy and registry and registry.proxy:
            proxy = proxy_for(target, {**environment, "all_proxy": registry.proxy})
        try:
            if allowed:
                addresses = () if proxy else await addresses_of(host, self.resolve)
            else:
                addresses = await public_addresses(host, settings.stand_ins, self.resolve)
        except NotPublic:
            raise self._refusal(ticket, target, private=True) from None
        return Route(tuple(map(str, addresses[:MOST_ADDRESSES_TRIED])), proxy, by_grant=not registry)

    async def grants(self, ticket: Ticket, target: Target) -> bool:
        """Says whether a grant covers a host now. A daemon keeps only what its task or the config still grants."""
        config = self.live.current
        if not (agent := config.agents.find(ticket.agent)):
            return False
        had = is_listed(target.host, target.port, ticket.hosts)
        for grant in (*config.tools.exec.grants, *agent.tools.exec.grants):
            if (had or not grant.prefix) and is_listed(target.host, target.port, grant.hosts):
                return True
        if had and self._command(ticket).running:
            return True
        if await self._has_network(ticket.task):
            return True
        since = (
            host for each in await self.task_grants(ticket.task) if not each.prefix for host in each.hosts
        )
        return (had or is_listed(target.host, target.port, since)) and await self.is_running(ticket.task)

    async def _has_network(self, task: Task) -> bool:
        """Says whether a task has the whole network now. Without namespaces, its commands stay behind the proxy."""
        granted = any(each.network and not each.prefix for each in await self.task_grants(task))
        return granted and await self.is_running(task)

    def _command(self, ticket: Ticket) -> CommandFolder:
        session = commands_folder(self.live.home.run, subjects.session(ticket.task.session_key))
        return CommandFolder(session / ticket.command)

    def _refusal(self, ticket: Ticket | None, target: Target, *, private: bool) -> Refused:
        name = authority(target.host, None if target.port in (80, 443) else target.port)
        if ticket:
            note_refusal(self._command(ticket), name, private=private)
        return Refused(refusal(name, private=private))
