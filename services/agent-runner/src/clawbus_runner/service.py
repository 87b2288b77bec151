"""Wires the agent runner together. Any number of runners may run, and none holds anything that the log lacks."""

import asyncio
from contextlib import aclosing

from clawbus_common.bus.consumer import Consumer, Delivery
from clawbus_common.contracts.queue_depth import WAITING
from clawbus_common.contracts.search import EMBED, Embeddings, EmbeddingsRequest
from clawbus_common.events import subjects
from clawbus_common.runtime.alerts import Alerts
from clawbus_common.runtime.service import Service
from clawbus_runner.context.turn_context import Resources
from clawbus_runner.context.workspace_alerts import WorkspaceAlerts
from clawbus_runner.mcp_client.servers import McpServers
from clawbus_runner.models.adapter.chat import LiteLLM
from clawbus_runner.models.adapter.setup import import_litellm, warm_up_chat
from clawbus_runner.models.metered import MeteredModels
from clawbus_runner.models.speech_rpc import serve_speech
from clawbus_runner.money.ledger import Ledger
from clawbus_runner.proxy.gate import Gate
from clawbus_runner.proxy.serving import serve_proxy
from clawbus_runner.sandbox.workbench.abilities import abilities
from clawbus_runner.sandbox.workbench.client import detach, dial
from clawbus_runner.team.task_grants import grants_of_task
from clawbus_runner.turns.idle import IdleSignal
from clawbus_runner.turns.performer import RealPerformer
from clawbus_runner.turns.runner import Runner
from clawbus_runner.turns.task_sessions import is_running

# Timers count too, though they hold no worker.
MOST_OPEN_EVENTS = 50_000


def warm_up() -> None:
    """Imports litellm and makes its slow first calls, for a process that forks runners afterwards."""
    asyncio.run(warm_up_chat(import_litellm()))


async def serve(service: Service) -> None:
    """Runs one runner until it is stopped: it performs sessions' requests, and answers other services' questions."""
    async with (
        aclosing(await LiteLLM.load(service.config)) as adapter,
        aclosing(McpServers(service.config)) as mcp,
        Ledger(service).running() as ledger,
        asyncio.TaskGroup() as tasks,
    ):
        await asyncio.to_thread(abilities)
        mcp.problems()  # Starts the servers, so that the first turn finds their tools.
        await adapter.speech.prepare()
        models = MeteredModels(service, adapter, ledger)
        alerts = Alerts(service.config, service.log)
        await WorkspaceAlerts(service.config, service.log, alerts).check_workspaces()
        resources = Resources(service.log, models, mcp, alerts, adapter.most_tools)
        runner, idle = Runner(service.log, RealPerformer(service, resources)), IdleSignal()

        async def handle(delivery: Delivery) -> None:
            idle.disturb()
            await runner.handle(delivery)

        async def embed(request: EmbeddingsRequest) -> Embeddings:
            # Parsing a batch of vectors takes as long as a whole turn. A query comes alone.
            if len(request.texts) > 1:
                await idle.wait()
            return await models.embed(request)

        embedding = tasks.create_task(EMBED.serve(service.log, embed))
        speaking = tasks.create_task(serve_speech(service, models))
        counting = tasks.create_task(WAITING.serve(service.log, runner.waiting))
        gate = Gate(
            service.config,
            lambda task: grants_of_task(service.log, task.cause),
            lambda task: is_running(service.log, task.session_key, task.cause),
            dial,
        )
        proxying = tasks.create_task(serve_proxy(gate))
        consumer = Consumer(service.log, "runners", subjects.ALL_SESSIONS, handle, at_once=MOST_OPEN_EVENTS)
        try:
            await consumer.run(service.ready.set)
        finally:
            detach()
        embedding.cancel()
        speaking.cancel()
        counting.cancel()
        proxying.cancel()
