"""The arguments and output of `clawbus devices`."""

from typing import Annotated

import typer

from clawbus.output import JsonFlag, note, print_json
from clawbus_common.home.paths import Home
from clawbus_common.text.i18n import tr

app = typer.Typer(help="Pair voice terminals.", no_args_is_help=True)

MacArgument = Annotated[str, typer.Argument(metavar="MAC", help="Such as 3c:84:27:c8:1a:5e.")]


@app.command()
def add(mac: MacArgument, as_json: JsonFlag = False) -> None:
    """Give a device a token, which ends its earlier one, and show the addresses to enter on it."""
    from clawbus_common.access.lan import device_host
    from clawbus_common.access.paired_devices import Devices, checked_mac
    from clawbus_common.config.loading import load

    home, mac = Home.from_environment(), checked_mac(mac)
    loaded = load(home)
    host, advice = device_host(loaded.config, loaded.environment)
    token, ota, socket = Devices(home).add(mac), f"http://{host}/xiaozhi/ota/", f"ws://{host}/xiaozhi/v1/"
    if as_json:
        print_json({"mac": mac, "token": token, "otaUrl": ota, "websocketUrl": socket})
    else:
        print(
            tr(
                "Added {mac}.\n\nOTA URL: {ota}\n  Enter it in the advanced options of the device's "
                "Wi-Fi set-up page. The device then shows a\n  code, which proves that it is yours: "
                "run `clawbus devices approve CODE`.\n\nA software client needs no code:\n  WebSocket "
                "URL: {socket}\n  Token (shown once): {token}",
                mac=mac,
                ota=ota,
                socket=socket,
                token=token,
            )
        )
    if advice:
        note(advice)


@app.command("list")
def list_devices(as_json: JsonFlag = False) -> None:
    """List the paired devices, and those that wait with a code."""
    from clawbus_common.access.paired_devices import Devices
    from clawbus_common.config.loading import load

    home = Home.from_environment()
    config, devices = load(home).config, Devices(home)
    paired = [device.as_json(config) for device in devices.paired()]
    waiting = [device.as_json() for device in devices.waiting()]
    if as_json:
        print_json([*paired, *waiting])
        return
    for row in paired:
        print(tr("{mac}  paired, speaks for {speaks_for}", mac=row["mac"], speaks_for=row["speaksFor"]))
    for row in waiting:
        print(
            tr(
                "{mac}  waiting with the code {code}, from {source}",
                mac=row["mac"],
                code=row["code"],
                source=row["from"],
            )
        )
    if waiting:
        note(tr("Anyone can claim a MAC address. Approve only a code that your own device shows."))
    elif not paired:
        print(tr("There are no devices. `clawbus devices add MAC` shows how to connect one."))


@app.command()
def approve(
    code: Annotated[str, typer.Argument(help="As the device shows it.")], as_json: JsonFlag = False
) -> None:
    """Pair the device that shows this code. It speaks for you, unless terminals.devices names someone else."""
    from clawbus_common.access.device_chats import chat_of
    from clawbus_common.access.paired_devices import Devices
    from clawbus_common.config.loading import load

    home = Home.from_environment()
    config, mac = load(home).config, Devices(home).approve(code).mac
    person = chat_of(config, mac).account
    if as_json:
        print_json({"mac": mac, "status": "paired", "speaksFor": person})
    else:
        print(
            tr("Paired {mac}. It speaks for the owner.", mac=mac)
            if person == "owner"
            else tr("Paired {mac}. It speaks for {person}.", mac=mac, person=person)
        )


@app.command()
def remove(mac: MacArgument, as_json: JsonFlag = False) -> None:
    """End a device's token. If it is connected, it is cut off."""
    from clawbus_common.access.paired_devices import Devices, checked_mac

    mac = checked_mac(mac)
    Devices(Home.from_environment()).remove(mac)
    if as_json:
        print_json({"mac": mac, "status": "removed"})
    else:
        print(tr("Removed {mac}.", mac=mac))
