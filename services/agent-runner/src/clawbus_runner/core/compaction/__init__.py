"""Keeps a long history within the model's context window.

Before each model request, `next_step` may prune old tool results, let the agent save notes (the flush), and have
older messages summarised. The log keeps everything; only the history that the model sees gets shorter.
"""

from clawbus_runner.core.compaction.folding import after_change, after_overflow, after_summary
from clawbus_runner.core.compaction.planning import is_flush_over, next_step, report

__all__ = ["after_change", "after_overflow", "after_summary", "is_flush_over", "next_step", "report"]
