"""An MCP server of the handshake era, without the SDK, so that it starts at once and can misbehave.

Run it for stdio. `answer` also serves the tests' HTTP endpoint.
"""

import base64
import json
import os
import signal
import subprocess
import sys
import time

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
ECHO = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
SCHEMAS = {
    "echo": ECHO,
    "either": {"type": "object", "anyOf": [{"properties": {"ids": {"type": "array"}}}, ECHO]},
    "broken": {"type": "object", "properties": {"a": {"type": "strang"}}},
}
names = ["echo", "about", "picture", "fail", "hang", "crash", "grow", "either", "查天气"]
names += os.environ.get("MORE_TOOLS", "").split()


def listed(name):
    schema = SCHEMAS.get(name, {"type": "object"})
    return {"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": name == "echo"}}


def text(value):
    return {"type": "text", "text": value}


def large(wanted):
    if "text" in wanted:
        return {"content": [text("word " * (wanted["text"] // 5))]}
    if "rows" in wanted:
        rows = [{"id": number, "name": "a row"} for number in range(wanted["rows"])]
        return {"structuredContent": {"rows": rows}, "content": [text(f"{len(rows)} rows")]}
    if "picture" in wanted:
        data = base64.b64encode(bytes(wanted["picture"])).decode()
        return {"content": [{"type": "image", "data": data, "mimeType": "image/png"}]}
    return {"content": [text("half of \ud83d")]}


def call(name, arguments):
    match name:
        case "large":
            return large(arguments)
        case "about":
            return {"content": [text(json.dumps({"pid": os.getpid(), "env": dict(os.environ)}))]}
        case "picture":
            return {"content": [text("a pixel"), {"type": "image", "data": PIXEL, "mimeType": "image/png"}]}
        case "fail":
            return {"content": [text("no such city")], "isError": True}
        case "hang":
            return None
        case "crash":
            sys.exit("out of cheese")
        case "grow":
            names.append("grown")
            print(json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}))
    return {"content": [text(json.dumps(arguments, ensure_ascii=False))]}


def answer(message):
    if "id" not in message:
        return None
    reply, params = {"jsonrpc": "2.0", "id": message["id"]}, message.get("params") or {}
    match message["method"]:
        case "initialize":
            about = {"name": "fake", "version": "1"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        case "tools/list" if params.get("cursor"):
            result = {"tools": [listed(name) for name in names[3:]]}
        case "tools/list":
            result = {"tools": [listed(name) for name in names[:3]], "nextCursor": "more"}
        case "tools/call" if params["name"] in names:
            result = call(params["name"], params.get("arguments"))
        case _:
            return reply | {"error": {"code": -32601, "message": "Method not found"}}
    # The TypeScript SDK puts the id last.
    return result and {"result": result} | reply


if __name__ == "__main__":
    stubborn = "--stubborn" in sys.argv
    if stubborn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        subprocess.Popen(["sleep", "300"], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    print("A banner, which does not belong on stdout.", flush=True)
    for line in sys.stdin:
        if reply := answer(json.loads(line)):
            print(json.dumps(reply), flush=True)
    if stubborn:
        time.sleep(300)
