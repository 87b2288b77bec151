"""Tells a task's results from what it made on the way to them, by the files' names."""

import re
from collections.abc import Container, Sequence
from pathlib import PurePath

SCRATCH_SUFFIXES = {
    ".log",
    ".tmp",
    ".temp",
    ".bak",
    ".orig",
    ".swp",
    ".pid",
    ".pyc",
    ".o",
    ".out",
    ".err",
    ".aux",
}
SCRATCH_WORDS = {"scratch", "tmp", "debug", "stderr", "stdout", "临时"}
DOUBTFUL_WORDS = {"temp", "log", "logs", "cache", "draft", "drafts", "wip", "raw", "草稿", "日志"}
SCRIPTS = {".py", ".sh", ".js", ".mjs", ".ts", ".rb", ".pl", ".r", ".sql", ".awk"}
WORKING_DATA = {".json", ".jsonl", ".txt", ".dat", ".xml", ".pkl", ".db", ".sqlite", ".toc", ".lock"}
DOCUMENTS = {".md", ".pdf", ".docx", ".xlsx", ".pptx", ".csv", ".png", ".jpg", ".svg", ".mp3", ".mp4", ".zip"}


def without_scratch(
    names: Sequence[str], commands: Sequence[str], temporary: Container[str] = ()
) -> list[str]:
    """Returns the names that are results. A doubtful one counts only where there is nothing better.

    `commands` are those that the task ran, and `temporary` the names of files outside the workspace's folders.
    """
    kept = [name for name in names if not _is_scratch(PurePath(name))]

    def is_doubtful(name: str) -> bool:
        path = PurePath(name)
        was_run = path.suffix.lower() in SCRIPTS and any(path.name in command for command in commands)
        return was_run or name in temporary or not DOUBTFUL_WORDS.isdisjoint(_words(path))

    kept = [name for name in kept if not is_doubtful(name)] or kept
    suffixes = {PurePath(name).suffix.lower() for name in kept}
    # A page or a program may need its data, and a document does not.
    if suffixes & DOCUMENTS and not suffixes & {".html", *SCRIPTS}:
        return [name for name in kept if PurePath(name).suffix.lower() not in WORKING_DATA]
    return kept


def _is_scratch(path: PurePath) -> bool:
    return (
        path.suffix.lower() in SCRATCH_SUFFIXES
        or path.name.endswith("~")
        or not SCRATCH_WORDS.isdisjoint(_words(path))
    )


def _words(path: PurePath) -> list[str]:
    """Returns the folders' names, and the words of a short name such as `tmp_data` or `run-log`."""
    words = re.findall(r"[^\W\d_]+", path.stem.lower())
    # A title such as "Cooking from scratch" is no label.
    labels = words if len(words) <= 2 and " " not in path.stem else []
    return [*(part.lower() for part in path.parent.parts), *labels]
