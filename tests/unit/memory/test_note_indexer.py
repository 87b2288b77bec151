"""Keeping a collection up to date with its files."""

import asyncio
import os
from datetime import UTC

from clawbus_common.events.base import OWNER
from clawbus_common.home.files import Folders
from clawbus_memory.search.collection import DocumentCollection
from clawbus_memory.search.notes import NoteIndexer, areas_of
from tests.unit.home.coarse_disk import coarse_disk

__all__ = ["coarse_disk"]


async def test_a_second_write_that_leaves_the_same_stamp_is_indexed(tmp_path, coarse_disk):
    (area,) = areas_of(Folders(tmp_path.resolve()), None)
    indexer = NoteIndexer(area, DocumentCollection(tmp_path / "tables", "notes", OWNER, asyncio.Event()))
    for name in ("Petrel", "Fulmar", "Gannet"):
        (tmp_path / "MEMORY.md").write_text(name)
        os.utime(tmp_path / "MEMORY.md", (1e9, 1e9))
        await indexer.settle(UTC)
        assert [chunk.text for chunk in indexer.collection.documents["MEMORY.md"].chunks] == [name]
