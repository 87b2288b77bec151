"""The names of things on the bus."""

from hashlib import sha256

from clawbus_common.events.base import Address

STREAM = "CLAWBUS"
STORED = ["in.>", "session.>", "out.>", "control.>"]
EVERYTHING = ">"
ALL_INBOUND = "in.>"
ALL_SESSIONS = "session.>"
FORGETTING = "control.forget"
SHARED_MEMORY = "control.memory"
SHARED_WRITES = "control.writers"
ROUTED = "control.routed"
JOBS = "control.jobs"
ALL_RUNS = "control.run.>"
ALL_TASKS = "control.task.>"
ALL_APPROVALS = "control.approval.>"
ALL_GRANTS = "control.grants.>"
HOOK_CHANNEL = "hook"
ALL_HOOKS = f"in.{HOOK_CHANNEL}.>"


def token(name: str) -> str:
    """Users choose names, so a name is never a subject token itself: it could hold `.`, `*` or `>`."""
    return sha256(name.encode(errors="replace")).hexdigest()[:32]


def chat(address: Address) -> str:
    return f"{address.channel}.{token(f'{address.account}:{address.chat}')}"


def inbound(address: Address) -> str:
    return f"in.{chat(address)}"


def outbound(address: Address) -> str:
    return f"out.{chat(address)}"


def forgotten(address: Address) -> str:
    return f"control.forgotten.{chat(address)}"


def live(address: Address) -> str:
    """Progress for whoever is watching a chat. It is not stored."""
    return f"live.{chat(address)}"


def delivery(address: Address) -> str:
    return f"control.delivery.{chat(address)}"


def runs(job_id: str) -> str:
    return f"control.run.{token(job_id)}"


def task(task_id: str) -> str:
    return f"control.task.{token(task_id)}"


def caller(name: str) -> str:
    return f"control.caller.{token(name)}"


def session(key: str) -> str:
    return f"session.{token(key)}"


def approval(code: str) -> str:
    return f"control.approval.{token(code.lower())}"


def grants(cause: str) -> str:
    return f"control.grants.{token(cause)}"


def hops(cause: str) -> str:
    return f"control.hops.{token(cause)}"
