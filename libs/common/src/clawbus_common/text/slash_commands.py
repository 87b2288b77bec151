"""The slash commands, which are the same on every channel."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Command:
    usage: str
    english: str
    chinese: str
    timing: Literal["at_once", "in_order", "as_turn"] = "at_once"
    """`at_once` passes a running turn, `in_order` waits for earlier messages, and `as_turn` calls a model."""


COMMANDS = {
    "new": Command("[model]", "Start afresh", "开始新对话", "in_order"),
    "stop": Command("", "Stop the work, and drop waiting messages", "停止当前工作，丢弃排队的消息"),
    "compact": Command(
        "[what to keep]", "Summarise the conversation so far", "把此前的对话压缩成摘要", "as_turn"
    ),
    "status": Command("", "Model, context and what is running", "查看模型、上下文和运行状态"),
    "usage": Command("", "What was spent, and the budgets", "查看花费和预算"),
    "context": Command("", "What fills the context", "查看上下文的构成"),
    "model": Command("[provider/id|default]", "Show or change the model", "查看或切换模型", "in_order"),
    "think": Command("[off|low|medium|high]", "How hard the model thinks", "设置思考强度", "in_order"),
    "verbose": Command("[off|on|full]", "How much of the tools you see", "设置工具提示的详略"),
    "tools": Command("", "The tools that the agent has here", "列出可用的工具"),
    "skill": Command("[name [request]]", "List skills, or use one", "列出或使用技能", "as_turn"),
    "subagents": Command("[list|log ID|kill ID|kill all]", "See or end sub-agents", "查看或终止子代理"),
    "pipeline": Command("[name task]", "List pipelines, or run one", "列出或运行流水线"),
    "approve": Command(
        "[code] [once|task|always|deny]", "Answer a request to run a command", "批准或拒绝命令"
    ),
    "whoami": Command("", "Who you are to this agent", "查看你的身份"),
    "help": Command("", "This list", "显示本列表"),
}
ALIASES = {"reset": "new", "commands": "help", "models": "model", "thinking": "think", "skills": "skill"}


def command_in(text: str) -> str | None:
    """Anything else that starts with a slash, such as a path, is a message for the model."""
    words = text.split(maxsplit=1)
    if not words or not words[0].startswith("/"):
        return None
    name = words[0][1:].lower()
    # Telegram sends this by itself when someone first opens a bot.
    if name == "start" and len(words) == 1:
        return "help"
    name = ALIASES.get(name, name)
    return name if name in COMMANDS else None


def takes_material(command: str | None) -> bool:
    """Whether a message's files and quotation are of use: most commands reach no model."""
    return command in (None, "skill", "pipeline")


def argument_of(text: str) -> str:
    return "".join(text.split(maxsplit=1)[1:]).strip()
