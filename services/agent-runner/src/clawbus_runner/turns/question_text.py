"""Words a request for approval: what would run, what it needs, and what each answer allows."""

from clawbus_common.text.i18n import tr
from clawbus_runner.core.approvals import parts_of
from clawbus_runner.sandbox.grants import describe, describe_access
from clawbus_runner.tools.tool import Permission


def written_question(agent_id: str, permission: Permission, code: str, seconds: float) -> str:
    # The owner must see exactly what would run, so nothing in it may hide or reorder text, or close the fence.
    command = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in permission.command)
    fence = "`" * 3
    while fence in command:
        fence += "`"
    block = f"{fence}\n{command}\n{fence}"
    asked = tr(
        "{agent} asks to run:\n{command}\nIt needs: {needs}",
        agent=agent_id,
        command=block,
        needs=describe_access(permission.grant),
    )
    places, rest = parts_of(permission.grant, shared=permission.shared)
    if not rest:
        lines = [tr("`/approve {code}` allows that for this task.", code=code)]
    elif places:
        lines = [
            tr(
                "`/approve {code}` allows {places} for this task, and the rest once.",
                code=code,
                places=describe_access(places),
            )
        ]
    else:
        lines = [tr("`/approve {code}` allows that once.", code=code)]
    lines.append(
        tr(
            "You can add `once`, `task`, `always` or `deny`. Answer within {minutes:g} minutes.",
            minutes=seconds / 60,
        )
    )
    if rest and permission.shared:
        lines.append(tr("`task` gives all of it to every command of this task."))
        lines.append(tr("`always` keeps {grant}.", grant=describe(rest)))
    elif rest:
        lines.append(tr("`task` and `always` keep {grant}.", grant=describe(rest)))
    return "\n".join([asked, "", *lines])


def spoken_question(agent_id: str, permission: Permission, code: str, seconds: float) -> str:
    """The same for a voice device, where a command and four choices would be too much to listen to."""
    return tr(
        "{agent} needs: {needs}. Say yes or no, or send /approve {code}",
        agent=agent_id,
        needs=describe(permission.grant) if not permission.shared else describe_access(permission.grant),
        code=code,
    )
