"""The model of a run. It does what the last message says, and keeps the provider's own record."""

import asyncio
import random
import re
from collections import Counter

from tests.fakes.provider import Reply, call, text_of

ORDER = re.compile(r"\bdo (m\d+x\d+[a-z]?) ([a-z]+)")
ANSWER = re.compile(r"\bdone (m\d+x\d+[a-z]?) ([a-z]+)")
REPORT = re.compile(r"(Result|Failure) of work ")
OUTPUT_TOKENS = 1000
CALL_USD = 1
COST = {"input": 0, "output": CALL_USD * 1_000_000 / OUTPUT_TOKENS}


class Model:
    def __init__(self, provider, seed, outside):
        self.histories = []
        """For each request, the messages in it."""
        self.billed = Counter()
        """Dollars by model, for each call that it took on, whether or not the caller stayed for the answer."""
        self.tool_errors = Counter()
        self.failures = []
        """What the next calls get in the place of their answers."""
        self._failed = set()
        self._provider = provider
        self._random = random.Random(seed)
        self._outside = outside
        provider.script = self._answer

    async def _answer(self, request):
        self._provider.requests.clear()
        said = [text_of(message) for message in request.messages if message["role"] == "user"]
        history = [token for text in said for token, _ in ORDER.findall(text)]
        self.histories.append(history)
        reply = self._reply(said[-1], request.results)
        # Once for each message: three failures in a row would rightly end its turn.
        if self.failures and history[-1] not in self._failed:
            self._failed.add(history[-1])
            reply = self.failures.pop()
        if isinstance(reply, Reply):
            reply.usage = (10, min(OUTPUT_TOKENS, request.body["max_tokens"]))
            self.billed[request.model] += CALL_USD * reply.usage[1] / OUTPUT_TOKENS
        await asyncio.sleep(self._random.uniform(0, 0.2))
        return reply

    def _reply(self, text, results):
        if report := REPORT.search(text):
            return Reply(text[report.end() :])
        token, kind = ORDER.findall(text)[-1]
        if results or kind == "talk":
            return Reply(f"done {token} {self._outcome(*results)}")
        command = f"echo ran >> effects/{token}"
        match kind:
            case "edit":
                return call("edit", path=f"effects/{token}", oldText="END", newText="ran END")
            case "exec":
                return call("exec", command=command)
            case "held":
                return call("exec", command=f"{command}; while [ -e hold-{token} ]; do sleep 0.1; done")
            case "approve" | "deny":
                needs = {"folders": [str(self._outside)]}
                return call("exec", command=f"echo ran >> {self._outside}/{token}", needs=needs)
            case "spawn":
                return call("sessions_spawn", task=f"do {token}c edit")
            case "remind":
                return call("cron", action="add", name=token, at="2s", message=f"done {token}r ok")
            case "job":
                job = {"message": f"do {token}j edit", "session": "isolated"}
                return call("cron", action="add", name=token, at="2s", **job)
        raise ValueError(kind)

    def _outcome(self, result=""):
        if result.startswith("Error"):
            self.tool_errors[result[:200]] += 1
            return "error"
        if result.startswith("Outcome unknown"):
            return "unknown"
        return "denied" if "The owner refused" in result else "ok"
