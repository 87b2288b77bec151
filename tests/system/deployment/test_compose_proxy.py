"""Docker hands its proxy to every container."""

import shutil

import httpx
import pytest
import yaml

from clawbus_runner.web.proxies import proxy_for
from tests.support.harness import free_port, until
from tests.support.nats_servers import find_server
from tests.system.deployment.shell import CHECKOUT, run


@pytest.mark.skipif(not shutil.which("busybox"), reason="The image's wget is BusyBox's.")
async def test_the_brokers_health_check_passes_by_the_proxy(clawbus):
    _, *check = yaml.safe_load((CHECKOUT / "compose.yaml").read_text())["services"]["nats"]["healthcheck"][
        "test"
    ]
    port, proxy = free_port(), f"http://127.0.0.1:{free_port()}"
    check = ["busybox", *(word.replace(":8222", f":{port}") for word in check)]
    clawbus.env |= {"http_proxy": proxy, "HTTP_PROXY": proxy, "no_proxy": "127.0.0.1"}
    assert (await run(clawbus, *check)).code == 1
    await clawbus.spawn(find_server(), "-a", "127.0.0.1", "-p", "-1", "-m", str(port))
    await until(lambda: "Server is ready" in clawbus.output)
    result = await run(clawbus, *check)
    assert result.code == 0, result.err


def test_a_server_on_the_host_is_reached_without_the_proxy():
    environment = {"HTTP_PROXY": "http://proxy.example.com:3128"}
    assert proxy_for(httpx.URL("http://host.docker.internal:11434/v1"), environment) is None
    assert proxy_for(httpx.URL("http://example.com/v1"), environment) == environment["HTTP_PROXY"]
