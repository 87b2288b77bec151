"""`/v1/models`: the agents, as the models that a front end offers."""

from typing import Literal

from pydantic import BaseModel

from clawbus_bridge.http.errors import ApiError
from clawbus_bridge.openai_api.targets import agent_and_session
from clawbus_common.config.schema import Config


class Model(BaseModel):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str


class Models(BaseModel):
    object: Literal["list"]
    data: list[Model]


def listing(config: Config, created: int) -> Models:
    """Lists the agents, the default one first, since front ends choose the first."""
    agents = sorted(config.agents.all, key=lambda agent: agent.id != config.agents.default.id)
    return Models(object="list", data=[_model(f"clawbus/{agent.id}", created) for agent in agents])


def named(config: Config, name: str, created: int) -> Model:
    """Returns the model under any name that a request could use for an agent."""
    try:
        agent_and_session(config, {}, name, "main")
    except ApiError as error:
        raise ApiError(404, str(error), param="model", code="model_not_found") from None
    return _model(name, created)


def _model(name: str, created: int) -> Model:
    return Model(id=name, object="model", created=created, owned_by="clawbus")
