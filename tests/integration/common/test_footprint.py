"""What a gateway does not load."""

import subprocess
import sys

import psutil
import pytest

from tests.support.harness import until

TOKENIZER_USE = """
import sys
from clawbus_runner.service import warm_up
warm_up()
loaded = lambda: "litellm.litellm_core_utils.default_encoding" in sys.modules
print(loaded(), len(sys.modules["litellm.main"]._get_encoding().encode("hello world")), loaded())
"""


@pytest.mark.real_executable
async def test_a_small_home_loads_no_heavy_library(clawbus):
    (clawbus.workspace / "memory").mkdir(parents=True)
    (clawbus.workspace / "memory/house.md").write_text("The boiler was serviced in March.")
    await clawbus.start()

    async def recalls():
        """Recall gives up on an index that a busy machine has not built yet."""
        await clawbus.ask("When was the boiler serviced?")
        return "in March" in clawbus.provider.requests[-1]

    await until(recalls)
    assert (await clawbus.run("sessions", "list")).code == 0
    maps = psutil.Process(clawbus.gateway.pid).memory_maps()
    assert not [each.path for each in maps if {"lancedb", "pyarrow", "numpy"} & set(each.path.split("/"))]


def test_litellms_tokenizer_is_loaded_only_when_it_is_used():
    """Fails when litellm changes what `load_tokenizer_lazily` relies on."""
    assert subprocess.check_output([sys.executable, "-c", TOKENIZER_USE], text=True).split() == [
        "False",
        "2",
        "True",
    ]
