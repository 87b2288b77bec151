"""Keys that OpenClaw's configs hold and Clawbus does not act on. They load, with a warning."""

from typing import Any

from clawbus_common.config.source import Key

_AGENT = "agentDir cwd identity sandbox"
_EXEC = (
    "host node safeBins safeBinProfiles safeBinTrustedDirs pathPrepend backgroundMs cleanupMs "
    "approvalRunningNoticeMs applyPatch strictInlineEval"
)
_STREAMING = "chunkMode preview progress block"
_SEARCH = "fallback extraPaths store sync cache chunking experimental"
_SUBAGENTS = "maxConcurrent archiveAfterMinutes requireAgentId announceTimeoutMs thinking"
_HEARTBEAT = (
    "session directPolicy lightContext isolatedSession timeoutSeconds includeReasoning "
    "suppressToolErrorWarnings"
)
_ACCOUNT = (
    "streamMode dmHistoryLimit webhookUrl webhookSecret "
    "mediaMaxMb reactionNotifications actions commands customCommands network retry"
)

IGNORED = {
    "": "$schema meta wizard auth env update logging diagnostics ui browser plugins discovery "
    "canvasHost talk telemetry",
    "cron": "store maxConcurrentRuns skipMissedJobs sessionRetention webhook webhookToken failureAlert retry runLog",
    "hooks": "enabled token path internal mappings presets gmail transformsDir maxBodyBytes defaultSessionKey "
    "allowRequestSessionKey allowedSessionKeyPrefixes allowedAgentIds",
    "agents.defaults.heartbeat": _HEARTBEAT,
    "agents.list.*.heartbeat": _HEARTBEAT,
    "memory": "backend citations qmd",
    "gateway": "tailscale controlUi nodes reload remote trustedProxies",
    "gateway.http.endpoints.responses": "maxBodyBytes maxUrlParts files images",
    "gateway.http.endpoints.chatCompletions": "maxBodyBytes maxImageParts maxTotalImageBytes images",
    "tools": "elevated media links sandbox fs loopDetection toolSearch",
    "agents.list.*.tools": "elevated sandbox fs loopDetection",
    "skills": "install limits workshop",
    "skills.load": "watch watchDebounceMs",
    "tools.exec": _EXEC,
    "agents.list.*.tools.exec": _EXEC,
    "agents.defaults.memorySearch": _SEARCH,
    "agents.list.*.memorySearch": _SEARCH,
    "agents.defaults.memorySearch.query.hybrid": "mmr temporalDecay",
    "agents.list.*.memorySearch.query.hybrid": "mmr temporalDecay",
    "models": "mode",
    "models.providers.*": "auth",
    "models.providers.*.models.*": "compat",
    "agents.defaults": f"{_AGENT} groupChat imageModel",
    "agents.defaults.compaction": "mode reserveTokensFloor recentTurnsPreserve notifyUser postCompactionSections",
    "agents.defaults.compaction.memoryFlush": "softThresholdTokens prompt systemPrompt model",
    "agents.defaults.contextPruning": "tools hardClear softTrim softTrimRatio hardClearRatio "
    "minPrunableToolChars keepLastAssistants",
    "messages": "ackReaction ackReactionScope responsePrefix inbound tts",
    "messages.queue": "cap drop debounceMs",
    "agents.defaults.subagents": _SUBAGENTS,
    "agents.list.*.subagents": _SUBAGENTS,
    "agents.list.*": _AGENT,
    "agents.list.*.groupChat": "historyLimit",
    "bindings.*.session": "groupScope",
    "session": "mainKey maintenance agentToAgent",
    "commands": "native nativeSkills restart ownerDisplay",
    "channels": "whatsapp discord slack signal imessage feishu",
    "channels.telegram": _ACCOUNT,
    "channels.telegram.accounts.*": _ACCOUNT,
    "channels.telegram.streaming": _STREAMING,
    "channels.telegram.accounts.*.streaming": _STREAMING,
    # Skills are the owner's, so a group has none to choose from.
    **{
        f"channels.telegram{account}.groups.*{topic}": "skills"
        for account in ("", ".accounts.*")
        for topic in ("", ".topics.*")
    },
    "tools.web.fetch": "provider firecrawl headers useTrustedEnvProxy",
    "tools.web.search": "cacheTtlMinutes gemini grok kimi perplexity openaiCodex",
    "tools.web.search.brave": "mode",
    "mcp": "sessionIdleTtlMs apps",
    "mcp.servers.*": "oauth codex supportsParallelToolCalls sslVerify clientCert clientKey description",
}


def remove_ignored(data: Any) -> list[Key]:
    """Takes the ignored keys out of `data`, and returns them."""
    removed: list[Key] = []
    for pattern, names in IGNORED.items():
        for key, section in sections_at(data, pattern.split(".") if pattern else [], ()):
            for name in section.keys() & names.split():
                del section[name]
                removed.append((*key, name))
    return sorted(removed, key=str)


def sections_at(data: Any, pattern: list[str], key: Key) -> list[tuple[Key, dict[str, Any]]]:
    """Returns each object that a path matches, with its key. `*` in the path matches any name or index."""
    if not pattern:
        return [(key, data)] if isinstance(data, dict) else []
    children = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    return [
        found
        for name, child in children
        if pattern[0] in ("*", name)
        for found in sections_at(child, pattern[1:], (*key, name))
    ]
