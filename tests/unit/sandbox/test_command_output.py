"""A command's output on disk."""

import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from clawbus_runner.sandbox import command_output


@given(
    st.lists(st.sampled_from(["abababab1", "密钥密钥密钥密钥", "ab", "a", "密", "\n"])),
    st.integers(1, 12),
    st.data(),
)
def test_output_reads_the_same_however_it_was_split(pieces, step, data):
    secrets, text = ["abababab1", "密钥密钥密钥密钥"], "".join(pieces)
    with tempfile.TemporaryDirectory() as name:
        folder, raw = Path(name), text.encode()
        writer = command_output.OutputWriter(folder, secrets)
        for start in range(0, len(raw), step):
            writer.write(raw[start : start + step])
        writer.write(b"", last=True)
        size = command_output.size(folder)
        cut = data.draw(st.integers(0, size))
        read = command_output.read(folder, 0, cut) + command_output.read(folder, cut, size)
    assert read == text.replace(secrets[0], "[redacted]").replace(secrets[1], "[redacted]")
