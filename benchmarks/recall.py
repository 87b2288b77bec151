"""Measures evidence recall through POST /api/memory/search, with the default settings.

A data set is a folder with <corpus>/memory/*.md, and questions.jsonl whose lines are
{"corpus", "query", "evidence": [{"path", "line"}]}. Results are read in order, each line is
charged once, and reading ends at the first line that does not fit.
"""

import argparse
import asyncio
import json
import shutil
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from tests.support.harness import home_with_provider


def lines_of(corpus: Path) -> dict[tuple[str, int], str]:
    return {
        (file.relative_to(corpus).as_posix(), number): line
        for file in corpus.rglob("*.md")
        for number, line in enumerate(file.read_text(encoding="utf-8-sig").split("\n"), 1)
    }


def evidence_recall(question: Any, results: Any, lines: dict[tuple[str, int], str], budget: int) -> float:
    offered = ((each["path"], n) for each in results for n in range(each["startLine"], each["endLine"] + 1))
    read = set()
    for place in dict.fromkeys(offered):
        budget -= len(lines[place])
        if budget < 0:
            break
        read.add(place)
    evidence = {(each["path"], each["line"]) for each in question["evidence"]}
    return len(evidence & read) / len(evidence)


async def measure(folder: Path, budget: int, every: int) -> None:
    listed = (folder / "questions.jsonl").read_text(encoding="utf-8").strip().split("\n")
    questions = [json.loads(line) for line in listed[::every]]
    agents = {name: f"corpus{n}" for n, name in enumerate(sorted({each["corpus"] for each in questions}))}
    lines = {name: lines_of(folder / name) for name in agents}
    by_category = defaultdict(list)
    with tempfile.TemporaryDirectory() as root:
        async with home_with_provider(Path(root)) as clawbus:
            for name, agent in agents.items():
                shutil.copytree(folder / name, clawbus.home.root / f"workspace-{agent}")
            roster = [{"id": agent} for agent in ("main", *agents.values())]
            clawbus.configure(agents={"list": roster, "defaults": {"memorySearch": {"provider": None}}})
            await clawbus.start()
            (await clawbus.run("memory", "index", "--json")).json()
            for question in questions:
                body = {"agentId": agents[question["corpus"]], "query": question["query"]}
                answer = (await clawbus.http.post("/api/memory/search", json=body)).raise_for_status().json()
                assert "degraded" not in answer, answer["degraded"]
                recall = evidence_recall(question, answer["results"], lines[question["corpus"]], budget)
                by_category[question.get("category")].append(recall)
    recalls = [recall for each in by_category.values() for recall in each]
    print(
        f"{folder.name}: {statistics.mean(recalls):.3f} at {budget:,} characters, {len(recalls):,} questions"
    )
    for category in sorted(filter(None, by_category)):
        print(f"  category {category}: {statistics.mean(by_category[category]):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--budget", type=int, default=4000)
    parser.add_argument("--every", type=int, default=1, help="Ask only every Nth question.")
    asyncio.run(measure(**vars(parser.parse_args())))
