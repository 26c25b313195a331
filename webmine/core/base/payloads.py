"""The input or output of a subtask, as sent between workers: JSON, blocks and frames, with no pickling."""

import json
from dataclasses import dataclass, field
from io import BytesIO
from typing import Any, Self
from zipfile import ZipFile

import polars as pl

_METADATA_MEMBER = "facts"  # the name is part of stored payloads


@dataclass(frozen=True, eq=False)
class TaskPayload:
    """`cache` holds values that a subtask derives from the payload. It is not serialized."""

    metadata: dict[str, Any]
    blocks: list[bytes] = field(default_factory=list)
    frames: list[pl.DataFrame] = field(default_factory=list)
    cache: dict[str, Any] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        buffer = BytesIO()
        with ZipFile(buffer, "w") as archive:
            archive.writestr(_METADATA_MEMBER, json.dumps(self.metadata))
            for index, block in enumerate(self.blocks):
                archive.writestr(f"block {index}", block)
            for index, frame in enumerate(self.frames):
                archive.writestr(f"frame {index}", frame.write_ipc(None, compression="lz4").getvalue())
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with ZipFile(BytesIO(data)) as archive:

            def read_members(prefix: str) -> list[bytes]:
                return [archive.read(name) for name in archive.namelist() if name.startswith(prefix)]

            metadata = json.loads(archive.read(_METADATA_MEMBER))
            return cls(metadata, read_members("block"), list(map(pl.read_ipc, read_members("frame"))))
