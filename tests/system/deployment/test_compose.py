"""compose.yaml as Compose itself reads it. Nothing here needs a Docker engine."""

import json
import os
import re
import shutil
import subprocess

import pytest

from clawbus_common.bus.nats_versions import RELEASE
from clawbus_common.runtime.tracing import otlp_endpoint
from tests.support.harness import CLAWBUS, SERVICES, free_port, until
from tests.support.nats_servers import find_server
from tests.system.deployment.shell import CHECKOUT, find_tool, run


@pytest.fixture(scope="module")
def compose():
    for program, *words in ([find_tool("docker-compose", "compose")], [shutil.which("docker"), "compose"]):
        if program:
            found = subprocess.run([program, *words, "version", "--short"], capture_output=True, text=True)
            version = [int(number) for number in re.findall(r"\d+", found.stdout)]
            # conda-forge's build has no number.
            if found.returncode == 0 and (not version or version >= [2, 24]):
                return [program, *words]
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up("Docker Compose 2.24 or newer is not installed.")


@pytest.fixture
def clone(tmp_path):
    """As after `git clone`: no .env and no home."""
    folder = tmp_path / "clone"
    folder.mkdir()
    shutil.copy(CHECKOUT / "compose.yaml", folder)
    return folder


@pytest.fixture
def read_stack(compose, clone):
    def read(**variables):
        result = subprocess.run(
            [*compose, "config", "--format", "json"],
            cwd=clone,
            env={name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ} | variables,
            capture_output=True,
            text=True,
        )
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout)["services"]

    return read


def mounts(service):
    return {volume["target"]: volume["source"] for volume in service["volumes"]}


def ports(stack):
    return [
        (name, port["host_ip"], port["published"], port["target"])
        for name, service in stack.items()
        for port in service.get("ports", [])
    ]


def test_the_five_services_share_one_image_and_one_home(read_stack, clone):
    stack = read_stack()
    assert set(stack) == {*SERVICES, "init", "nats", "workbench"}
    assert [name for name in stack if "build" in stack[name]] == ["init"]
    for name in (*SERVICES, "init"):
        service = stack[name]
        assert (service["image"], service["pull_policy"]) == (stack["init"]["image"], "never")
        assert mounts(service)[service["environment"]["CLAWBUS_HOME"]] == str(clone / "home")
        assert mounts(service)["/home/clawbus/.cache"] == "cache"


@pytest.mark.parametrize("name", [*SERVICES, "nats"])
def test_a_service_is_unprivileged_watched_and_restarted(read_stack, name):
    service = read_stack()[name]
    assert service["user"] in ("clawbus", "65534:65534")
    assert (service["cap_drop"], service.get("cap_add")) == (["ALL"], None)
    assert service["restart"] == "unless-stopped"
    assert service["healthcheck"]["test"][0] == "CMD"
    assert service["depends_on"]["init"]["condition"] == "service_completed_successfully"
    if name != "nats":
        assert service["depends_on"]["nats"]["condition"] == "service_healthy"


def test_only_the_bridge_is_published_and_runners_can_multiply(read_stack):
    stack = read_stack()
    assert ports(stack) == [("terminal-bridge", "127.0.0.1", "18789", 18789)]
    assert stack["terminal-bridge"]["environment"]["CLAWBUS_LISTEN"] == "0.0.0.0:18789"
    # Copies can share neither a name nor a host name, by which a health check finds its own runner.
    assert not {"container_name", "hostname", "network_mode"} & set(stack["agent-runner"])


def test_the_workbench_has_no_network_keys_or_privileges(read_stack, clone):
    (clone / ".env").write_text("OPENAI_API_KEY=sk-mine\nCLAWBUS_WORKBENCH_MEMORY=1g\n")
    stack = read_stack()
    bench = stack["workbench"]
    assert (bench["network_mode"], bench["environment"]) == ("none", {"CLAWBUS_HOME": "/clawbus"})
    assert (bench["user"], bench["cap_drop"], bench.get("cap_add")) == ("clawbus", ["ALL"], None)
    assert bench["security_opt"] == ["no-new-privileges:true"]
    assert (int(bench["mem_limit"]), bench["pids_limit"]) == (1 << 30, 4096)
    assert (bench["restart"], bench["volumes_from"]) == ("unless-stopped", ["agent-runner"])
    for name in ("agent-runner", "terminal-bridge"):
        assert (
            mounts(stack[name])[stack[name]["environment"]["CLAWBUS_WORKBENCH_TMP"]] == mounts(bench)["/tmp"]
        )


def test_a_folder_of_the_host_is_mounted_only_once_it_is_named(read_stack):
    assert "/home/clawbus/code" not in mounts(read_stack()["agent-runner"])
    mounted = mounts(read_stack(CLAWBUS_CODE="/srv/src", CLAWBUS_DOCUMENTS="/srv/文档")["agent-runner"])
    assert (mounted["/home/clawbus/code"], mounted["/home/clawbus/Documents"]) == ("/srv/src", "/srv/文档")


def test_only_the_services_that_write_files_get_the_desktop(read_stack, clone):
    for variables, folder in (({}, clone / "desktop"), ({"CLAWBUS_DESKTOP": "/srv/out"}, "/srv/out")):
        stack = read_stack(**variables)
        found = {name: mounts(service).get("/home/clawbus/Desktop") for name, service in stack.items()}
        assert found == dict.fromkeys(stack) | dict.fromkeys(
            ("init", "agent-runner", "terminal-bridge"), str(folder)
        )


def test_the_broker_is_the_official_image_and_keeps_the_log_in_a_volume(read_stack):
    stack = read_stack()
    assert stack["nats"]["image"] == f"nats:{RELEASE}-alpine"
    assert mounts(stack["nats"]) == {"/data": "log"}
    assert mounts(stack["init"])["/data"] == "log"


def test_the_example_settings_all_take_effect(read_stack, clone):
    example = re.sub(r"^#(?=[A-Z_]+=)", "", (CHECKOUT / ".env.example").read_text(), flags=re.MULTILINE)
    (clone / ".env").write_text(f"{example}OPENAI_API_KEY=sk-mine\nCLAWBUS_HOME=./mine\nCLAWBUS_PORT=2000\n")
    stack = read_stack()

    for name in (*SERVICES, "init"):
        environment = stack[name]["environment"]
        assert (environment["OPENAI_API_KEY"], environment["TZ"]) == ("sk-mine", "Asia/Shanghai")
        assert mounts(stack[name])[environment["CLAWBUS_HOME"]] == str(clone / "mine")
    assert "environment" not in stack["nats"]
    assert ports(stack) == [("terminal-bridge", "0.0.0.0", "2000", 18789)]
    assert stack["nats"]["image"].startswith("registry.example.com/library/nats:")
    arguments = stack["init"]["build"]["args"]
    assert arguments == {
        "REGISTRY_PREFIX": "registry.example.com/library/",
        "PACKAGE_INDEX": "https://pypi.example.com/simple",
        "DEBIAN_MIRROR": "http://debian.example.com",
        "PACKAGES": "build-essential ffmpeg",
        "USER_ID": "1000",
        "EXTRAS": "speech",
        "LOGIN": "",
    }
    assert set(arguments) <= set(
        re.findall(r"^ARG (\w+)", (CHECKOUT / "Dockerfile").read_text(), re.MULTILINE)
    )


def test_the_trace_viewer_is_optional_and_never_on_the_lan(read_stack, clone):
    setting = re.search(r"^#(OTEL_\w+_TRACES_ENDPOINT=.*)", (CHECKOUT / ".env.example").read_text(), re.M)[1]
    (clone / ".env").write_text(f"{setting}\nCLAWBUS_BIND=0.0.0.0\n")
    assert "traces" not in read_stack()
    stack = read_stack(COMPOSE_PROFILES="traces")
    assert ports({"traces": stack["traces"]}) == [("traces", "127.0.0.1", "16686", 16686)]
    for name in SERVICES:
        assert otlp_endpoint("traces", stack[name]["environment"]) == "http://traces:4318/v1/traces"
        assert not otlp_endpoint("metrics", stack[name]["environment"])


def test_the_build_learns_who_the_user_is(read_stack):
    assert read_stack(XDG_RUNTIME_DIR="/run/user/1234")["init"]["build"]["args"]["LOGIN"] == "/run/user/1234"
    assert read_stack(XDG_RUNTIME_DIR="/run/user/0", SUDO_UID="77")["init"]["build"]["args"]["LOGIN"] == "77"


def on_this_machine(command):
    assert command[0] == "clawbus"
    return [CLAWBUS, *command[1:]]


def localised_broker_config(text, port, store):
    """Loopback, free ports, a scratch folder, and no setting that the installed server may be too old for."""
    for in_stack, here in {
        "0.0.0.0:4222": f"127.0.0.1:{port}",
        "127.0.0.1:8222": "127.0.0.1:-1",
        '"/data"': json.dumps(str(store)),
        "sync_interval: always": "",
    }.items():
        assert in_stack in text
        text = text.replace(in_stack, here)
    return text


@pytest.mark.real_executable
async def test_the_stacks_commands_answer_a_message_as_separate_processes(read_stack, clawbus, tmp_path):
    stack, bus_port = read_stack(), free_port()
    assert stack["router"]["environment"]["CLAWBUS_BUS_URL"] == "nats://nats:4222"
    clawbus.configure(gateway={"port": 1})
    clawbus.env["CLAWBUS_BUS_URL"] = f"nats://127.0.0.1:{bus_port}"
    clawbus.env["CLAWBUS_LISTEN"] = f"127.0.0.1:{clawbus.port}"

    async def check_health(name):
        return await run(clawbus, *on_this_machine(stack[name]["healthcheck"]["test"][1:]))

    init = await run(clawbus, *on_this_machine(stack["init"]["command"]))
    assert init.code == 0, init.err
    assert "~/Desktop" in clawbus.home.config_file.read_text()
    written = (clawbus.home.run / "nats-stack.conf").read_text()
    (tmp_path / "nats.conf").write_text(localised_broker_config(written, bus_port, tmp_path / "log"))
    await clawbus.spawn(find_server(), "--config", tmp_path / "nats.conf")
    await until(lambda: "Server is ready" in clawbus.output)
    assert "router is not ready" in (await check_health("router")).err

    services = [await clawbus.spawn(*on_this_machine(stack[name]["command"])) for name in SERVICES]
    await until(lambda: clawbus.output.count("Ready: ") == len(SERVICES))
    for name in SERVICES:
        assert (await check_health(name)).code == 0
    assert await clawbus.ask("Hello", user="ada") == "echo: Hello"
    [session] = (await clawbus.run("sessions", "list", "--json")).json()
    assert (session["key"], session["messages"]) == ("agent:main:openresponses-user:ada", 2)

    for service in services:
        service.terminate()
    assert [await service.wait() for service in services] == [0] * len(SERVICES)
    assert "Traceback" not in clawbus.output
