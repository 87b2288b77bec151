"""Embeds texts for the memory service, which calls no provider itself."""

import base64
import math
import struct

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.models import Models, Provider
from clawbus_common.contracts.search import Embeddings, EmbeddingsRequest
from clawbus_common.errors import ClawbusError


def providers_for(config: Config, wanted: EmbeddingsRequest) -> Models:
    """The configured providers, with the agent's `memorySearch.remote` laid over its own."""
    agent = config.agents.find(wanted.agent_id)
    if agent is None or (settings := config.memory_search(agent)).model_ref != wanted.model:
        raise ClawbusError("The config no longer names it.")
    name, _, model_id = wanted.model.partition("/")
    if not model_id:
        raise ClawbusError(f"Set memorySearch.model to one of {name}'s embedding models.")
    remote, provider = settings.remote, config.models.providers.get(name) or Provider()
    if remote.base_url and remote.base_url != provider.base_url:
        provider = Provider()
    given = {key: value for key, value in remote if value}
    return config.models.model_copy(update={"providers": {name: provider.model_copy(update=given)}})


def packed(vectors: list[list[float]], count: int) -> Embeddings:
    sizes = {len(vector) for vector in vectors}
    lengths = [math.hypot(*vector) for vector in vectors]
    if len(vectors) != count or len(sizes) != 1 or not all(0 < length < math.inf for length in lengths):
        raise ClawbusError("The provider did not send one usable vector for each text.")
    # At length 1, every number fits in 16 bits.
    data = b"".join(
        struct.pack(f"<{len(vector)}e", *(number / length for number in vector))
        for vector, length in zip(vectors, lengths, strict=True)
    )
    return Embeddings(vectors=base64.b64encode(data).decode())
