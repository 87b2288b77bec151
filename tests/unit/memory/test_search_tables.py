"""The LanceDB tables by themselves."""

import pytest

from clawbus_memory.search.tables import TermTable, VectorTable


@pytest.mark.parametrize("kind", [TermTable, VectorTable])
def test_a_table_is_compacted_as_it_grows(tmp_path, kind):
    import numpy as np

    table = kind(tmp_path / "table")
    for key in range(70):
        table.add([key], ["word"] if kind is TermTable else np.ones((1, 4), np.float32))
        table.optimize()
    table.open()
    assert table.keys == set(range(70))
    assert table._table.stats()["fragment_stats"]["num_fragments"] < 33


def test_vectors_newer_than_the_index_are_found_until_they_are_removed(tmp_path):
    import numpy as np

    vectors = np.random.default_rng(3).normal(size=(VectorTable.indexed_from + 2, 16)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    kept, removed = VectorTable.indexed_from, VectorTable.indexed_from + 1
    table = VectorTable(tmp_path / "table")
    table.add(range(kept), vectors[:kept])
    table.optimize()
    table.add([kept, removed], vectors[kept:])
    table.optimize()
    assert list(table.nearest(vectors[removed], 1)) == [removed]
    table.remove([removed])
    for _ in ("running", "restarted"):
        assert table.nearest(vectors[kept], 1) == {kept: pytest.approx(1, abs=0.01)}
        assert list(table.nearest(vectors[7], 1)) == [7]
        assert removed not in table.nearest(vectors[removed], 5)
        table = VectorTable(tmp_path / "table")
        table.open()
