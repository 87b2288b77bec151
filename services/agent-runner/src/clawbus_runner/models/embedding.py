"""Prepares and packs the embedding calls that a runner makes for the memory service, which calls no provider."""

import base64
import math
import struct

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.models import Models, Provider
from clawbus_common.contracts.search import Embeddings, EmbeddingsRequest
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr


def providers_for(config: Config, request: EmbeddingsRequest) -> Models:
    """Returns the configured providers, with the agent's `memorySearch.remote` laid over the one that it names."""
    agent = config.agents.find(request.agent_id)
    if agent is None or (settings := config.memory_search(agent)).model_ref != request.model:
        raise ClawbusError(tr("The config no longer names it."))
    name, _, model_id = request.model.partition("/")
    if not model_id:
        raise ClawbusError(
            tr("Set memorySearch.model to one of {provider}'s embedding models.", provider=name)
        )
    remote, provider = settings.remote, config.models.providers.get(name) or Provider()
    if remote.base_url and remote.base_url != provider.base_url:
        provider = Provider()
    given = {key: value for key, value in remote if value}
    return config.models.model_copy(update={"providers": {name: provider.model_copy(update=given)}})


def packed(vectors: list[list[float]], count: int) -> Embeddings:
    """Packs `count` vectors as 16-bit floats of length 1. Raises `ClawbusError` if one is missing or unusable."""
    sizes = {len(vector) for vector in vectors}
    lengths = [math.hypot(*vector) for vector in vectors]
    if len(vectors) != count or len(sizes) != 1 or not all(0 < length < math.inf for length in lengths):
        raise ClawbusError(tr("The provider did not send one usable vector for each text."))
    # At length 1, every number fits in 16 bits.
    data = b"".join(
        struct.pack(f"<{len(vector)}e", *(number / length for number in vector))
        for vector, length in zip(vectors, lengths, strict=True)
    )
    return Embeddings(vectors=base64.b64encode(data).decode())
