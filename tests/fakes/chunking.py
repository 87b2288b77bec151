"""Cuts bytes up as a network does."""


async def chunks_of(data, size):
    for start in range(0, len(data), size):
        yield data[start : start + size]
