"""How soon a local model starts, how fast it reads and writes, and how much memory it takes. Linux only."""

import argparse
import asyncio
import resource
import statistics
import time
from contextlib import aclosing

import httpx
import psutil

from clawbus_runner.local.download import download
from clawbus_runner.local.pool import LocalModels

TRIALS = 3
NOTES = " ".join(f"On day {day} the gardener watered the beans." for day in range(70))


async def speeds(http: httpx.AsyncClient, model: str, trial: int) -> tuple[float, float]:
    """Tokens a second, read and written. Each prompt begins differently, so that none of it is reused."""

    async def ask(text: str, most: int) -> tuple[dict[str, int], float]:
        began = time.perf_counter()
        body = {"model": model, "messages": [{"role": "user", "content": text}], "max_tokens": most}
        reply = (await http.post("/chat/completions", json=body)).raise_for_status()
        return reply.json()["usage"], time.perf_counter() - began

    read, reading = await ask(f"{trial}. {NOTES} What was watered?", 1)
    written, writing = await ask(f"{trial}. Tell a long story about a lighthouse.", 200)
    return read["prompt_tokens"] / reading, written["completion_tokens"] / writing


async def main(model: str) -> None:
    download(model, progress=True)
    async with aclosing(LocalModels()) as models:
        began = time.perf_counter()
        endpoint = await models.endpoint(model)
        start = time.perf_counter() - began
        headers = {"Authorization": f"Bearer {endpoint.api_key}"}
        async with httpx.AsyncClient(
            base_url=endpoint.base_url, headers=headers, timeout=600, trust_env=False
        ) as http:
            reads, writes = zip(*[await speeds(http, model, trial) for trial in range(TRIALS)], strict=True)
        in_use = sum(child.memory_info().rss for child in psutil.Process().children())
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    print(f"Starts in {start:.1f} s, and uses {in_use / 1e9:.1f} GB (peak {peak / 1e9:.1f} GB).")
    print(f"Reads {statistics.median(reads):.0f} and writes {statistics.median(writes):.0f} tokens a second.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="its Hugging Face id")
    asyncio.run(main(**vars(parser.parse_args())))
