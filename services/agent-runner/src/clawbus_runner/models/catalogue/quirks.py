"""What is particular to a provider or a family of models, each fact with its source."""

import re
from dataclasses import dataclass
from typing import Literal, TypeVar

Switch = Literal["thinking", "enable_thinking", "reasoning_effort", "none"]
Cause = Literal[
    "key", "key_limit", "credit", "quota", "region", "account", "permission", "model", "tools",
    "max_tokens", "address", "firewall", "certificate", "proxy", "network", "busy", "outage", "overflow",
    "moderation", "broken_call", "out_of_tokens", "request", "setup",
]  # fmt: skip
"""Why a call failed."""
Workaround = Literal["binding", "reasoning", "stream", "switch", "include", "stream_options", "max_tokens"]
"""An optional part of a request that is left out, or sent in another form, for a provider that refuses it."""
Meaning = TypeVar("Meaning")


@dataclass(frozen=True)
class ModelFamily:
    """What is particular to the models whose names match one pattern."""

    names: str
    """Matches the start of a model's name, after any folder."""
    switch: Switch | None = None
    """The field that turns its thinking on and off, where it is served in OpenAI's format."""
    wants_reasoning_back: bool = False
    """It thinks by default, and then refuses an earlier answer that has no reasoning."""
    strict_history: bool = False
    """It takes no reasoning back, only call ids of nine characters, and no user's message after a result."""
    starts_in_reasoning: bool = False
    """Its template writes `<think>`, so a server without a reasoning parser sends only the closing tag."""


FAMILIES = (
    # OpenClaw's docs/providers/moonshot.md, and the levels in litellm's catalogue.
    ModelFamily(r"kimi-k[3-9]", "reasoning_effort", wants_reasoning_back=True),
    ModelFamily(r"kimi-k2(?:\.7-code|-thinking)", "none", wants_reasoning_back=True),
    ModelFamily(r"deepseek-r1", "none", wants_reasoning_back=True, starts_in_reasoning=True),
    ModelFamily(r"(?:kimi|deepseek|mimo)-", "thinking", wants_reasoning_back=True),
    ModelFamily(r"glm-", "thinking"),
    # Alibaba Model Studio, "Deep thinking".
    ModelFamily(r"qwq|qwen3.*-thinking", "none", starts_in_reasoning=True),
    ModelFamily(r"qwen3.*-(?:instruct|coder)|qwen3-coder", "none"),
    ModelFamily(r"qwen[3-9]|qwen-(?:plus|turbo|flash)", "enable_thinking"),
    # The request validator of mistral-common, which vLLM uses too.
    ModelFamily(r"(?:open-)?(?:mi[sx]|magis|devs|codes|minis|pix)tral", strict_history=True),
)

ALIBABA = re.compile(r"dashscope|aliyuncs|alibaba|bailian|modelstudio|modelscope|^qwen\b", re.IGNORECASE)
"""A provider's name or address. It has `enable_thinking` for every maker's models."""
OLLAMA = re.compile(r"ollama|:11434\b", re.IGNORECASE)
"""Its OpenAI-style address takes `reasoning_effort` in place of `think`."""

MOST_TOOLS: dict[str, int | None] = {"anthropic": None, "bedrock": None, "ollama_chat": None, "gemini": 512}
"""How many tools a request may offer, by route. Gemini's is in Vertex AI's reference of `Tool`."""
USUAL_MOST_TOOLS = 128
"""OpenAI's limit, which others who speak its format share: zed-industries/zed#32946."""

REFUSED_ENDINGS = {"refusal", "content_filter", "sensitive"}
"""Finish reasons of a refusal: Anthropic's, OpenAI's and Zhipu's.

litellm turns Gemini's and Bedrock's into `content_filter`.
"""
BROKEN_ENDINGS = {"error", "network_error", "insufficient_system_resource", "OTHER", "MALFORMED_RESPONSE"}
BROKEN_CALL_ENDINGS = {"MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS"}
"""Gemini's finish reasons when it withholds a call that it could not read."""

CAUSE_PATTERNS: tuple[tuple[Cause, str], ...] = (
    # OpenAI (community.openai.com/t/968465), Gemini, Anthropic and OpenRouter.
    ("region", r"unsupported_country|country, region|location is not supported|request not allowed"),
    ("region", r"(?:available|supported) in your (?:region|country)|unsupported countries|地区.{0,8}不(?:支持|可用)"),
    ("region", r"不支持.{0,8}(?:地区|国家)"),
    # Groq.
    ("firewall", r"access denied\W+please check your network settings"),
    ("broken_call", r"tool_use_failed"),
    ("max_tokens", r"max_\w*tokens`? must be less than"),
    # xAI and SiliconFlow.
    ("credit", r"used all available credits|balance is insufficient"),
    # LM Studio.
    ("address", r"unexpected endpoint or method"),
    # OpenRouter, Anthropic, Gemini, and the resellers that run one-api.
    ("key_limit", r"key limit exceeded|specified (?:\w+ )?API usage limits|spend(?:ing)? (?:cap|limit)"),
    ("key_limit", r"key with a higher|billing.hard.limit|budget has been exceeded|令牌额度|token quota is not enough"),
    # Alibaba's limit on tokens a minute has the code of OpenAI's empty account.
    ("busy", r"allocated quota exceeded|error-code#token-limit|Throttling\.(?:Rate|Allocation)Quota"),
    # OpenAI, Anthropic, DeepSeek, Moonshot, Alibaba, Gemini, xAI, and docs.z.ai/api-reference/api-code.
    ("credit", r"credit balance|insufficient.(?:user.)?(?:quota|balance|credits|funds)|arrear|billing_not_active"),
    ("credit", r"exceeded_current_quota|FreeTierOnly|credits are depleted|enable billing|requires billing"),
    ("credit", r"(?:any|available|more) credits|overdue|余额不足|额度不足|欠费|请充值"),
    # Gemini names the quota that ran out: googleapis/python-genai#2044.
    ("quota", r"PerDay|per.day|\blimit: 0\b|(?:daily|weekly|monthly) (?:\w+ )?(?:limit|quota)"),
    ("quota", r"(?:今日|当日|每日).*上限"),
    ("busy", r"RESOURCE_EXHAUSTED|RetryInfo"),
    ("quota", r"exceeded your current quota"),
    ("key", r"api.key (?:is |was |has )?(?:not valid|invalid|expired|reported as leaked)"),
    ("key", r"(?:invalid|incorrect).(?:x-)?api.key"),
    ("account", r"(?:account|organization|consumer).{0,60}(?:deactivated|suspended|disabled|locked|inactive)"),
    ("account", r"must be verified|must be a member of an organization|no such organization|SERVICE_DISABLED"),
    ("account", r"封禁|锁定|实名认证|账户.{0,6}(?:违规|异常|非活动)"),
    # OpenAI, Azure, Alibaba, DeepSeek, Moonshot, Zhipu, MiniMax and OpenRouter.
    ("moderation", r"content.(?:filter|policy|management policy)|violating our usage policy|data.?inspection.?failed"),
    ("moderation", r"inappropriate content|content exists risk|considered high risk|(?:unsafe or|new_) ?sensitive"),
    ("moderation", r"sensitive.?(?:content|words)|requires moderation|PROHIBITED_CONTENT"),
    ("moderation", r"敏感|内容.{0,6}(?:违规|不合规|审核)"),
    # Ollama, OpenRouter, vLLM and llama.cpp.
    ("tools", r"not support (?:tools|tool.(?:use|call)|function.call)|support tool use|enable-auto-tool-choice"),
    ("tools", r"requires --jinja|(?:tool|function).call\w*\W* (?:is|are) not supported|不支持.{0,4}(?:工具|函数)调用"),
    ("permission", r"not have (?:access|permission)|not authori[sz]ed|AccessDenied|data policy|IP address|无权"),
    ("model", r"model_not_found|model not exist|(?:invalid|unknown|no such) model\b|not a valid model|模型不存在"),
    ("model", r"\bmodel\b.{0,80}(?:does not exist|not found|decommissioned|been (?:deprecated|retired))|无可用渠道"),
    ("model", r"no endpoints found for|DeploymentNotFound"),
    ("request", r"no endpoints found"),
    ("out_of_tokens", r"output limit was reached|could not finish the message"),
)  # fmt: skip
"""What an error's own words mean. The first match holds."""

OVERFLOW = re.compile(
    r"context.(?:length|window|size|limit)|(?:prompt|input)(?: is)? too long|too many tokens|token limit"
    r"|range of input length|maximum (?:prompt length|number of tokens allowed)|tokens exceed"
    r"|reduce the length of the messages|prompt exceeds max length|exceed max message tokens"
    r"|request_too_large|request exceeds the maximum size|maximum model length|input length.{0,30}exceed"
    r"|max_seq_len|max_prompt_tokens"
    r"|(?:上下文|输入|輸入|请求|提示词|消息|文本|内容|对话|prompt|(?<!max_)tokens?)(?:(?!频率|次数|并发|速率|时间).){0,20}"
    r"(?:[过太超過][长長]|超限)|(?:上下文|[长長]度|字符?数|(?<!max_)tokens? ?(?:总?数|总量)).{0,20}超[过出過]"
    r"|超[过出過].{0,20}(?:上下文|[长長]度|(?:最大|输入) ?token|token ?(?:数|上限|限制))",
    re.IGNORECASE,
)
USED_UP_FOR_THE_DAY = re.compile(r"PerDay")
"""Gemini's 429 for a daily quota also names a delay of seconds, after which it fails again."""
NEVER_FITS_THE_RATE = re.compile(r"request too large for", re.IGNORECASE)
"""OpenAI's 429 for one request that is larger than a minute's allowance."""
TOO_LONG_AN_ANSWER = re.compile(
    r"max_?(?:completion_|output_?)?tokens.{0,60}(?:range|too large|must be|should be|maximum|>|范围|超|非法)",
    re.IGNORECASE,
)

WORKAROUND_PATTERNS: tuple[tuple[Workaround, str], ...] = (
    # A proxy that does not pass Anthropic's beta header on.
    ("binding", r"block_binding\W+extra inputs|(?:unknown|unrecognized|unexpected|unsupported).{0,40}block_binding"),
    # platform.claude.com, "What's new in Sonnet 5.5"; Gemini; OpenAI; Groq and Mistral.
    ("reasoning", r"bound to a different conversation|signature.{0,20}thinking|thinking.{0,20}signature"),
    ("reasoning", r"thinking.{0,60}cannot be modified|cannot contain .?thinking"),
    ("reasoning", r"(?:corrupted|invalid) thought.signature"),
    ("reasoning", r"thought.signature is not valid|invalid_encrypted_content|item with id .rs_|item .rs_"),
    ("reasoning", r"reasoning_content.{0,30}(?:unsupported|not permitted)|extra_forbidden.{0,80}reasoning_content"),
    ("binding", r"block_binding|thinking-binding-controls"),
    # Alibaba, for its open models: langchain4j/langchain4j#3974.
    ("stream", r"false for non-streaming calls|only supports? stream|when .?stream=false"),
    ("include", r"encrypted.content.{0,20}not supported|(?:unknown|unsupported|invalid).{0,30}\binclude\b"),
    # Ollama, and any server that is strict about fields.
    ("switch", r"not support think|enable_thinking|chat_template_kwargs|reasoning.effort|\bthink(?:ing)?\b"),
    ("stream_options", r"stream_options"),
    ("max_tokens", r"use .?max_completion_tokens"),
)  # fmt: skip
"""Errors about a part of the request that it can do without."""


def family_of(model_id: str) -> ModelFamily:
    """Returns a model's family, or one with no quirks."""
    name = model_id.rpartition("/")[2]
    return next((each for each in FAMILIES if re.match(each.names, name, re.IGNORECASE)), ModelFamily(""))


def matches(table: tuple[tuple[Meaning, str], ...], words: str) -> list[Meaning]:
    """Returns the meanings in a table whose patterns are found in `words`, in the table's order."""
    return [meaning for meaning, pattern in table if re.search(pattern, words, re.IGNORECASE)]
