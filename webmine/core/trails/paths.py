"""The paths that most sessions take, without repetition, and the pages on which most sessions end.

A step is a pair of consecutive pages. They must differ, unless they are a pattern such as `/news/*` that stands for
several pages. Each step belongs to one path only, so no path contains or overlaps another.
"""

from fractions import Fraction
from math import ceil
from typing import NamedTuple

import numpy as np
import polars as pl

from webmine.core.base import limits
from webmine.core.base.routes import format_routes
from webmine.core.trails.chain import Counts, Mask
from webmine.core.trails.parameters import MIN_VISITORS
from webmine.core.trails.suffix_array import Ints, SuffixArray

MIN_RETAINED_SHARE = Fraction(3, 4)  # of the sessions of a path's most taken step
MIN_PATH_COUNT = 10  # with fewer paths, single pages may be too sparse for patterns
MIN_TYPE_GAIN = 2  # how many times more sessions the paths of page types must have
COUNT_SCHEMA = dict.fromkeys(("sessions", "visitors", "exits"), pl.Int64)

type Step = tuple[int, ...]  # two page ids


class _Path(NamedTuple):
    pages: tuple[int, ...]
    starts: Ints  # the position of each occurrence
    session_count: int
    visitor_count: int


def find_paths(suffix_array: SuffixArray, min_visitors: int = MIN_VISITORS) -> pl.DataFrame:
    """Return `path`, `sessions`, `visitors`, `share`, `exits` and `length`, by descending sessions and then by path.

    The most taken step that is in no path yet starts a new one. That grows at either end, by steps that are in no path
    yet, while it retains MIN_RETAINED_SHARE of the sessions. `exits` counts the sessions that end with the path.
    """
    text, exit_id = suffix_array.text, suffix_array.exit_id
    used_steps: set[Step] = set()
    paths: list[_Path] = []
    for first_rank, occurrence_count, session_count, visitor_count in _count_steps(suffix_array, min_visitors):
        starts = suffix_array.positions[first_rank : first_rank + occurrence_count]
        step = int(text[starts[0]]), int(text[starts[0] + 1])
        if step in used_steps:
            continue
        used_steps.add(step)
        path = _Path(step, starts, int(session_count), int(visitor_count))
        min_sessions = ceil(MIN_RETAINED_SHARE * path.session_count)
        while extensions := _list_extensions(suffix_array, path, used_steps, min_sessions, min_visitors):
            path = max(extensions, key=lambda extension: extension.session_count)
            used_steps.update((path.pages[:2], path.pages[-2:]))
        paths.append(path)
        if len(paths) == limits.MAX_PATHS:
            break

    rows = [
        (path.session_count, path.visitor_count, int(np.count_nonzero(text[path.starts + len(path.pages)] == exit_id)))
        for path in paths
    ]
    lengths = np.array([len(path.pages) for path in paths], np.int64)
    page_ids = np.array([page for path in paths for page in path.pages], np.int64)
    table = pl.DataFrame(rows, COUNT_SCHEMA, orient="row").with_columns(
        path=format_routes(suffix_array.names, page_ids, np.append(0, np.cumsum(lengths))),
        share=pl.col("sessions") / suffix_array.session_count,
        length=lengths,
    )
    table = table.select("path", "sessions", "visitors", "share", "exits", "length")
    return table.sort("sessions", "path", descending=[True, False])


def _count_steps(suffix_array: SuffixArray, min_visitors: int) -> Counts:
    """Return a row for each step: first rank, occurrences, sessions and visitors. The most sessions come first."""
    first_ranks = np.flatnonzero(suffix_array.lcp < 2).astype(np.int32)
    occurrence_counts = np.diff(first_ranks, append=len(suffix_array.positions))
    range_starts = np.repeat(first_ranks, occurrence_counts)
    session_counts, visitor_counts = (
        np.add.reduceat(previous_ranks < range_starts, first_ranks, dtype=np.int32)
        for previous_ranks in (suffix_array.previous_session_ranks, suffix_array.previous_visitor_ranks)
    )
    sources, targets = (suffix_array.text[suffix_array.positions[first_ranks] + offset] for offset in (0, 1))
    is_step = (targets != suffix_array.exit_id) & (visitor_counts >= min_visitors)
    is_loop = is_step & (sources == targets)
    is_step[is_loop] = _is_pattern(suffix_array.names.gather(sources[is_loop]))
    steps = np.column_stack([first_ranks, occurrence_counts, session_counts, visitor_counts])[is_step]
    return np.asarray(steps[np.argsort(-steps[:, 2], kind="stable")])


def _list_extensions(
    suffix_array: SuffixArray, path: _Path, used_steps: set[Step], min_sessions: int, min_visitors: int
) -> list[_Path]:
    """Return the paths that add one unused step to `path` and reach both minimums, those that append it first."""
    if len(path.pages) == limits.MAX_TRAIL_LENGTH:
        return []
    extensions = []
    # Position -1, before the first session, wraps around to the exit of the last session.
    for offset in (len(path.pages), -1):
        neighbours = suffix_array.text[path.starts + offset]
        page_ids, counts = np.unique(neighbours, return_counts=True)
        for page in page_ids[(counts >= min_sessions) & (page_ids != suffix_array.exit_id)].tolist():
            step = (page, path.pages[0]) if offset < 0 else (path.pages[-1], page)
            if step in used_steps or (step[0] == step[1] and not _is_pattern(suffix_array.names.gather([page]))[0]):
                continue
            pages = (page, *path.pages) if offset < 0 else (*path.pages, page)
            starts = path.starts[neighbours == page] + min(offset, 0)
            session_count, visitor_count = suffix_array.count_sessions_and_visitors(starts)
            if session_count >= min_sessions and visitor_count >= min_visitors:
                extensions.append(_Path(pages, starts, session_count, visitor_count))
    return extensions


def _is_pattern(names: pl.Series) -> Mask:
    return names.str.contains("*", literal=True).to_numpy()


def has_few_paths(paths: pl.DataFrame) -> bool:
    return len(paths) < MIN_PATH_COUNT


def are_types_denser(page_paths: pl.DataFrame, type_paths: pl.DataFrame) -> bool:
    """Return whether the same sessions have a clearer pattern by page type. Both are results of `find_paths`."""
    return int(type_paths["sessions"].sum()) >= max(MIN_TYPE_GAIN * int(page_paths["sessions"].sum()), 1)


class ExitSummary(NamedTuple):
    session_count: int
    bounce_count: int  # the sessions of one view
    top_pages: list[tuple[str, int]]  # each with the number of sessions that end on it


def summarize_exits(suffix_array: SuffixArray, max_pages: int) -> ExitSummary:
    session_ends = np.append(suffix_array.session_starts, len(suffix_array.text))[1:] - 2
    counts = np.bincount(suffix_array.text[session_ends])
    page_ids = np.flatnonzero(counts >= MIN_VISITORS)
    page_ids = page_ids[np.argsort(-counts[page_ids], kind="stable")[:max_pages]]
    return ExitSummary(
        suffix_array.session_count,
        int(np.count_nonzero(session_ends == suffix_array.session_starts)),
        [(suffix_array.names[page_id], int(counts[page_id])) for page_id in page_ids.tolist()],
    )
