"""Incremental training of the network on a site's sessions.

Later logs can still change the newest sessions, so the network is serialized at a watermark before them, with a digest
of all its input. If the digest still matches, training resumes at the watermark. Otherwise (after older data, an undo,
or a changed rule or parameter) the whole stream is replayed. Both give the same network.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from io import BytesIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.base import limits
from webmine.core.profiles.alignment import RouteMatrix, hash_route
from webmine.core.profiles.network import CELL_DTYPE, LongTermMemory, Network, create_network, train_network
from webmine.core.profiles.parameters import ProfileParameters
from webmine.core.profiles.similarity import SimilarityModel, extract_routes
from webmine.core.sessions.dataset import Sessions

ProgressCallback = Callable[[float], None]  # receives the completed fraction

MAX_SNAPSHOTS = 64  # besides the final one
WATERMARK_LAG = timedelta(days=1)  # before the last day; new requests can change a visitor's label that far back
TRAINING_PARAMETERS = ("cells", "neighbours", "activation", "memory", "token_weight", "sharpness", "seed")
SNAPSHOT_DTYPE = np.dtype(  # one cell of one snapshot; the field names are stored, and are input to the digest
    [
        ("moment", np.int64),  # the stream position
        ("cell", CELL_DTYPE),
        ("pages", np.int32, limits.MAX_ALIGNED_PAGES),
        ("interest", np.float32, limits.MAX_ALIGNED_PAGES),
        ("length", np.int32),
    ]
)


@dataclass
class Stream:
    """The network after `position` sessions, and snapshots of its cells at evenly spaced earlier positions."""

    network: Network
    snapshots: NDArray[np.void]
    position: int = 0


@dataclass(frozen=True)
class StreamResult:
    stream: Stream  # after the last session
    state: bytes  # the stream serialized at the watermark
    resumed_at: int  # the position at which training started


@dataclass(frozen=True)
class _Prefix:
    """The sessions before a position. Pages are stored by their rank in it, because ids change when pages are added."""

    page_ids: NDArray[np.int32]  # by rank
    page_ranks: NDArray[np.int32]  # by page id
    digest: bytes


def run_stream(
    sessions: Sessions,
    model: SimilarityModel,
    parameters: ProfileParameters,
    state: bytes | None = None,
    progress: ProgressCallback = lambda fraction: None,
) -> StreamResult:
    """Train a network on `sessions`, resuming from an earlier result's `state` if it is still valid."""
    restored_stream = _deserialize_stream(state, sessions, model, parameters) if state else None
    stream = restored_stream or Stream(create_network(parameters), np.empty(0, SNAPSHOT_DTYPE))
    resumed_at = stream.position
    _advance_stream(stream, find_watermark(sessions), sessions, model, parameters, progress)
    state = _serialize_stream(stream, sessions, model, parameters)
    _advance_stream(stream, len(sessions), sessions, model, parameters, progress)
    earlier_snapshots = stream.snapshots[stream.snapshots["moment"] < stream.position]
    stream.snapshots = np.concatenate([earlier_snapshots, take_snapshot(stream.network, stream.position)])
    return StreamResult(stream, state, resumed_at)


def find_watermark(sessions: Sessions) -> int:
    """Return the number of leading sessions that a later log is not expected to change."""
    start = pl.col("start")
    is_recent = start >= start.max().dt.truncate("1d") - WATERMARK_LAG
    return len(sessions) - int(sessions.attributes.select(is_recent.sum()).item())


def take_snapshot(network: Network, position: int) -> NDArray[np.void]:
    """Copy the live cells into an array of `SNAPSHOT_DTYPE`."""
    cell_count = network.status[0]["alive"]
    snapshot = np.zeros(cell_count, SNAPSHOT_DTYPE)
    snapshot["moment"], snapshot["cell"] = position, network.cells[:cell_count]
    snapshot["pages"], snapshot["interest"], snapshot["length"] = (array[:cell_count] for array in network.routes)
    return snapshot


def get_snapshot_routes(snapshots: NDArray[np.void]) -> RouteMatrix:
    return RouteMatrix(snapshots["pages"].copy(), snapshots["interest"].copy(), snapshots["length"].copy())


def _advance_stream(
    stream: Stream,
    end: int,
    sessions: Sessions,
    model: SimilarityModel,
    parameters: ProfileParameters,
    progress: ProgressCallback,
) -> None:
    # The stride is a power of two, so a longer stream needs only a subset of the snapshots already taken.
    stride = 1 << (len(sessions) // MAX_SNAPSHOTS).bit_length()
    snapshots = [stream.snapshots[stream.snapshots["moment"] % stride == 0]]
    start = stream.position
    routes = extract_routes(sessions.take(np.arange(start, end)))
    while stream.position < end:
        batch_end = min(end, (stream.position // stride + 1) * stride)
        train_network(stream.network, routes.get_range(stream.position - start, batch_end - start), model, parameters)
        stream.position = batch_end
        if batch_end % stride == 0:
            snapshots.append(take_snapshot(stream.network, batch_end))
        progress(batch_end / len(sessions))
    stream.snapshots = np.concatenate(snapshots)


def _describe_prefix(
    position: int, sessions: Sessions, model: SimilarityModel, parameters: ProfileParameters
) -> _Prefix:
    view_count = sessions.offsets[position]
    page_ids = sessions.page_ids[:view_count]
    page_mask = np.zeros(len(sessions.page_names), np.bool_)
    page_mask[page_ids] = True
    page_ranks = np.maximum(np.cumsum(page_mask) - 1, 0).astype(np.int32)
    settings = [SNAPSHOT_DTYPE.descr, model.common_depth, *(getattr(parameters, name) for name in TRAINING_PARAMETERS)]
    digest = hashlib.sha256(f"{settings}{sessions.page_names.filter(page_mask).str.join(' ').item()}".encode())
    for array in page_ranks[page_ids], sessions.dwell_seconds[:view_count], sessions.offsets[:position]:
        digest.update(np.ascontiguousarray(array).data)
    return _Prefix(np.flatnonzero(page_mask).astype(np.int32), page_ranks, digest.digest())


def _serialize_stream(
    stream: Stream, sessions: Sessions, model: SimilarityModel, parameters: ProfileParameters
) -> bytes:
    prefix = _describe_prefix(stream.position, sessions, model, parameters)
    routes, cells, status, memory = stream.network
    snapshots = stream.snapshots.copy()
    snapshots["pages"] = prefix.page_ranks[snapshots["pages"]]
    buffer = BytesIO()
    np.savez(  # the keywords are the stored keys
        buffer,
        position=stream.position,
        digest=np.frombuffer(prefix.digest, np.uint8),
        sightings=snapshots,
        cells=cells,
        clock=status,
        wins=memory.wins,
        claims=memory.counters,
        pages=prefix.page_ranks[np.concatenate([routes.pages, memory.routes.pages])],
        interest=np.concatenate([routes.interest, memory.routes.interest]),
        lengths=np.concatenate([routes.lengths, memory.routes.lengths]),
    )
    return buffer.getvalue()


def _deserialize_stream(
    state: bytes, sessions: Sessions, model: SimilarityModel, parameters: ProfileParameters
) -> Stream | None:
    """Return the stream with the page ids of `sessions`, or None if its training input has changed."""
    arrays = np.load(BytesIO(state))
    position = int(arrays["position"])
    if not 0 < position <= find_watermark(sessions):
        return None
    prefix = _describe_prefix(position, sessions, model, parameters)
    if prefix.digest != arrays["digest"].tobytes():
        return None
    route_arrays = prefix.page_ids[arrays["pages"]], arrays["interest"], arrays["lengths"]
    cell_routes = RouteMatrix(*(array[: parameters.cells] for array in route_arrays))
    memory_routes = RouteMatrix(*(array[parameters.cells :] for array in route_arrays))
    rows = zip(memory_routes.pages, memory_routes.lengths, strict=True)
    hashes = np.array([hash_route(pages[:length]) for pages, length in rows], np.int64)
    memory = LongTermMemory(memory_routes, hashes, arrays["wins"], arrays["claims"])
    snapshots = arrays["sightings"]
    snapshots["pages"] = prefix.page_ids[snapshots["pages"]]
    return Stream(Network(cell_routes, arrays["cells"], arrays["clock"], memory), snapshots, position)
