import pytest

from tests.support.wires import wires_to


@pytest.fixture
async def wires(gateway):
    env_file = gateway.home.env_file
    before = env_file.read_text() if env_file.exists() else ""
    async with wires_to(gateway) as wires:
        # Should litellm look for Ollama by itself, it finds the fake and not this machine's own.
        env_file.write_text(f"{before}\nOLLAMA_API_BASE={wires['ollama'].url}\n")
        yield wires
    env_file.write_text(before)
