"""Serializing frames to blocks: the compressed Parquet files that are stored in the database."""

from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO

import polars as pl

from webmine.core.base.threads import map_in_threads

Block = bytes | memoryview


def pack_block(frame: pl.DataFrame) -> bytes:
    """Serialize `frame` without its all-null columns, which `unpack_blocks` restores."""
    buffer = BytesIO()
    columns = [column for column in frame if column.count()] or frame.get_columns()
    pl.DataFrame(columns).write_parquet(buffer, compression="zstd", compression_level=1, statistics=False)
    return buffer.getvalue()


def pack_blocks(frames: Iterable[pl.DataFrame]) -> list[bytes]:
    return list(map_in_threads(pack_block, frames))


def unpack_blocks(blocks: Sequence[Block], schema: pl.Schema) -> pl.DataFrame:
    """Return the rows of all `blocks` in order, with the columns of `schema`. A missing column reads as null."""
    if not blocks:
        return schema.to_frame()
    sources = [bytes(block) for block in blocks]
    return pl.scan_parquet(sources, schema=schema, missing_columns="insert", extra_columns="ignore").collect()


def batch_blocks(blocks: Iterable[Block], batch_bytes: int) -> Iterator[list[Block]]:
    """Yield `blocks` in order, in batches that end as soon as they reach `batch_bytes`."""
    batch, byte_count = [], 0
    for block in blocks:
        batch.append(block)
        if (byte_count := byte_count + len(block)) >= batch_bytes:
            yield batch
            batch, byte_count = [], 0
    if batch:
        yield batch
