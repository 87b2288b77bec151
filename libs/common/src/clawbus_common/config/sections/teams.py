"""How agents may reach one another: `subagents`, `tools.agentToAgent`, `tools.sessions` and `pipelines`."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from clawbus_common.config.sections.base import AgentId, Section, Trimmed
from clawbus_common.config.sections.models import ModelChoice
from clawbus_common.events.messages import Pipeline as Plan
from clawbus_common.events.messages import PipelineStep
from clawbus_common.text.i18n import tr

DEFAULT_RUN_SECONDS = 2 * 3600
LONGEST_RUN_SECONDS = 30 * 86400


class Subagents(Section):
    allow_agents: list[Trimmed] = Field(default_factory=list)
    """The agents that it may delegate to. `"*"` means all of them."""
    model: ModelChoice = ModelChoice()
    """The model of its sub-agents. An agent that has a model of its own keeps it."""
    max_children_per_agent: PositiveInt = 8
    """The most sub-agents that one session may have running at once for one task."""
    max_spawn_depth: PositiveInt = 5
    """The most levels of sub-agents below the agent that was written to."""
    max_hops: PositiveInt = 24
    """The most delegations and messages by tool that one message may cause. It is read only in `agents.defaults`."""
    run_timeout_seconds: NonNegativeFloat = DEFAULT_RUN_SECONDS
    """The seconds that each piece of delegated work may take."""

    def run_seconds(self, asked: float | None = None) -> float:
        """Returns the time limit of delegated work.

        A model may ask for less time than the config gives, and never for more.
        """
        return min(
            limit for limit in (asked, self.run_timeout_seconds, LONGEST_RUN_SECONDS) if limit and limit > 0
        )


class AgentToAgent(Section):
    enabled: bool = False
    """Let agents write to and read each other's sessions."""
    allow: list[Trimmed] = Field(default_factory=list)
    """The agents that may do so; both sides must be listed. An empty list means all agents."""


class Sessions(Section):
    visibility: Literal["self", "tree", "agent", "all"] = "all"
    """Which sessions an agent sees: `self`, `tree` (with its sub-agents'), `agent` (all of its own) or `all`. Reaching
    another agent needs `all`."""


class ToolLists(Section):
    allow: list[Trimmed] = Field(default_factory=list)
    """Allow only these tools or groups."""
    deny: list[Trimmed] = Field(default_factory=list)
    """Never allow these tools or groups."""


class SubagentTools(Section):
    tools: ToolLists = ToolLists()
    """Narrows the tools of sub-agents."""


class Step(Section):
    agent_id: AgentId | None = None
    """The agent that does the step."""
    pipeline: Trimmed | None = None
    """Another pipeline that runs as this step."""
    prompt: str = ""
    """What the agent is to do."""
    review: bool = False
    """The agent may send the work back to the step before."""
    max_returns: NonNegativeInt = Field(default=2, le=10)
    """How many times a review may send the work back."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"agentId": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_performer(self) -> Self:
        if bool(self.agent_id) == bool(self.pipeline):
            raise ValueError(tr("a step has either agentId or pipeline"))
        return self


class Pipeline(Section):
    description: str = ""
    """What the pipeline is for. Agents are told this."""
    steps: list[Step] = Field(min_length=1, max_length=20)
    """The steps in order. An agent's id is short for `{ agentId }`."""

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, value: Any) -> Any:
        return {"steps": value} if isinstance(value, list) else value


def plan_of(pipelines: Mapping[str, Pipeline], name: str, step_seconds: float) -> Plan:
    """Flattens a pipeline into its agents' steps.

    Raises `ValueError` with the cause where the pipeline cannot run.
    """

    def steps_of(chain: tuple[str, ...]) -> list[PipelineStep]:
        if chain[-1] in chain[:-1]:
            raise ValueError(
                tr(
                    "its steps form a cycle: {chain}. To repeat work, use a step with review: true",
                    chain=" → ".join(chain),
                )
            )
        if chain[-1] not in pipelines:
            names = ", ".join(pipelines) or tr("none")
            raise ValueError(
                tr(
                    "there is no pipeline {chain!r}. The pipelines are: {names}",
                    chain=chain[-1][:60],
                    names=names,
                )
            )
        steps = []
        for step in pipelines[chain[-1]].steps:
            if step.agent_id:
                returns = step.max_returns if step.review else None
                steps.append(PipelineStep(agent_id=step.agent_id, prompt=step.prompt, most_returns=returns))
            else:
                steps += steps_of((*chain, step.pipeline or ""))
            if len(steps) > 50:
                raise ValueError(tr("it has more than 50 steps"))
        return steps

    steps = steps_of((name,))
    if steps[0].most_returns is not None:
        raise ValueError(tr("its first step is a review, but there is nothing to review yet"))
    return Plan(name=name, steps=tuple(steps), step_seconds=step_seconds)
