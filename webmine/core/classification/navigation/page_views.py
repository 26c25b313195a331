"""Following the page on screen through each client's stream of requests."""

import numpy as np
import polars as pl

from webmine.core.base.groups import NONE
from webmine.core.base.scans import Record, Records, allocate_records, run_scan
from webmine.core.classification.navigation.links import (
    Links,
    collect_links,
    get_day_base,
    has_link,
    verify_missing_links,
)
from webmine.core.classification.navigation.streams import (
    ACTION,
    BEACON,
    FAILURE,
    ICON,
    IMAGE,
    POLL,
    PREFETCH,
    SECOND,
    STYLE,
    count_pages,
    from_records,
    to_records,
)

# What a view is known from. The names are stored, and all but the first two are inferences.
EVIDENCE = pl.Enum(["request", "script", "prefetch", "probable prefetch", "assets", "next request", "links"])
BY_REQUEST, BY_SCRIPT, BY_PREFETCH, BY_PROBABLE_PREFETCH, BY_ASSETS, BY_NEXT_REQUEST, BY_LINKS = range(7)

IN_FLIGHT_TIME = 2 * SECOND  # for which a page that was left still sends requests
SLOW_ASSET_TIME = 20 * SECOND  # for which its assets are still logged, as servers log a request when it ends
LOAD_TIME = 3 * SECOND
SLOW_PAGE_TIME = 60 * SECOND  # by which a page can be logged after its own assets
MAX_BACK_STEPS = 4  # of the history that a return is looked up in

c = pl.col


def detect_views(rows: pl.DataFrame, idle_time: int) -> pl.DataFrame:
    """Return the views in ordered stream `rows`, in order, with these columns.

    `source`: the stream row that names the page, as its referrer if `from_referrer`, else as its URL.
    `line`: the stream row that counts as this view's line, or NONE.
    `is_return`: the page was reached again without a click.
    `opens_session`: false where the evidence is too weak for a session's first view.
    """
    page_count = count_pages(rows)
    links = collect_links(rows, page_count)
    records = to_records(
        rows,
        *("stream", "time", "role", "page", "referrer", "url", "status", "is_internal", "origin_only"),
        *("is_view", "is_probable", "is_burst", "has_beacons"),
        day_base=get_day_base(page_count),
    )
    pages = allocate_records(page_count, epoch=int, view=int, fetch=int, prefetch=int, cited_time=int, has_failed=bool)
    views = allocate_records(
        3 * len(rows),
        np.empty,  # most of this upper bound is never used, and so never becomes resident
        **dict.fromkeys(("source", "line", "page", "previous"), np.int32),
        time=int,
        evidence=np.uint8,
        **dict.fromkeys(("from_referrer", "is_return", "opens_session"), bool),
    )
    state = allocate_records(
        1, view_count=int, current=int, epoch=int, evidence_time=int, mixes_origins=bool, idle_time=int
    )
    state["idle_time"] = idle_time
    run_scan(_scan_streams, records, pages, views, links, state)
    detected_views = views[: state["view_count"][0]]
    columns = ("source", "line", "page", "time", "evidence", "from_referrer", "is_return", "opens_session")
    frame = from_records(detected_views, *columns).with_columns(
        evidence=pl.lit(pl.Series(EVIDENCE.categories, dtype=EVIDENCE)).gather(c("evidence"))
    )
    return _drop_unverified_steps(frame, rows).drop("page")


def _drop_unverified_steps(views: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Keep a step back that was inferred from links only if the pages around it are known to have no link."""
    steps = views.with_row_index().select(
        "index", day=rows["day"].gather(views["source"]), source=c("page").shift(), target=c("page").shift(-1)
    )
    steps = steps.filter(views["evidence"] == "links")
    if steps.is_empty():
        return views
    unverified_indices = steps["index"].filter(~verify_missing_links(steps.drop("index"), rows))
    return views.filter(~pl.int_range(pl.len(), dtype=pl.UInt32).is_in(unverified_indices.implode()))


def _scan_streams(rows: Records, pages: Records, views: Records, links: Links, states: Records) -> None:
    """Fill `views`. `state["current"]` is the index of the view on screen, and a view's `previous` is its history.

    `pages` holds, for the current stream, each page's last `view`, its last shown `fetch` and its unshown `prefetch`.
    """
    state = states[0]
    for index in range(len(rows)):
        row = rows[index]
        is_idle = state["current"] != NONE and row["time"] - views[state["current"]]["time"] > state["idle_time"]
        if index == 0 or row["stream"] != rows[index - 1]["stream"] or is_idle:
            state["current"], state["mixes_origins"] = NONE, False
            state["epoch"] += 1
        if row["has_beacons"]:
            if row["role"] == BEACON:
                _append_view(views, pages, state, row["page"], row["time"], index, BY_SCRIPT)["line"] = index
            continue
        repeats_fetch = row["is_view"] and _repeats_fetch(rows, row, _get_page(pages, row["page"], state), views, state)
        follows_own_assets = row["is_view"] and _matches_inferred_view(row, views, state)
        cites_itself = row["is_view"] and row["referrer"] == row["page"]
        if row["referrer"] != NONE and not (repeats_fetch or follows_own_assets or cites_itself):
            _apply_citation(rows, index, pages, views, links, state)
        if row["is_view"]:
            _apply_fetch(rows, index, pages, views, state, repeats_fetch, follows_own_assets)
        elif row["role"] <= PREFETCH:
            _get_page(pages, row["page"], state)["prefetch"] = index
        elif row["role"] == FAILURE:
            _get_page(pages, row["page"], state)["has_failed"] = True


def _get_page(pages: Records, page_id: int, state: Record) -> Record:
    page = pages[page_id]
    if page["epoch"] != state["epoch"]:
        page["epoch"], page["has_failed"] = state["epoch"], False
        page["view"] = page["fetch"] = page["prefetch"] = NONE
    return page


def _repeats_fetch(rows: Records, row: Record, page: Record, views: Records, state: Record) -> bool:
    """A reload, or the back button to a page that may not be stored, repeats the first request with its referrer."""
    if page["fetch"] == NONE:
        return False
    if rows[page["fetch"]]["url"] != row["url"] or rows[page["fetch"]]["referrer"] != row["referrer"]:
        return False
    current = views[state["current"]]
    is_previous = current["previous"] != NONE and views[current["previous"]]["page"] == row["page"]
    return bool(current["page"] == row["page"] or (is_previous and row["status"] == 200))


def _matches_inferred_view(row: Record, views: Records, state: Record) -> bool:
    if state["current"] == NONE:
        return False
    view = views[state["current"]]
    is_recent = row["time"] - view["time"] <= SLOW_PAGE_TIME or not view["opens_session"]
    return bool(view["page"] == row["page"] and view["evidence"] == BY_ASSETS and is_recent)


def _apply_fetch(
    rows: Records, index: int, pages: Records, views: Records, state: Record, is_return: bool, replaces_current: bool
) -> None:
    row = rows[index]
    if replaces_current:
        state["view_count"], state["current"] = state["current"], views[state["current"]]["previous"]
    evidence = BY_PROBABLE_PREFETCH if row["is_probable"] else BY_REQUEST
    view = _append_view(views, pages, state, row["page"], row["time"], index, evidence, is_return)
    view["line"] = index
    page = pages[row["page"]]
    page["fetch"], page["prefetch"], page["has_failed"] = index, NONE, False


def _apply_citation(rows: Records, index: int, pages: Records, views: Records, links: Links, state: Record) -> None:
    """Infer a view of the page that `rows[index]` cites, unless it is on screen or the request says nothing new."""
    row = rows[index]
    page = _get_page(pages, row["referrer"], state)
    if state["current"] != NONE and views[state["current"]]["page"] == row["referrer"]:
        current = views[state["current"]]
        current["opens_session"] |= row["role"] == STYLE and row["time"] - current["time"] <= SLOW_ASSET_TIME
        if row["role"] != POLL:
            state["evidence_time"] = row["time"]
        return
    if page["has_failed"] or _is_stray(row, page, views, state):
        return
    time = _estimate_shown_time(rows, index, page, views, state)
    prefetch = page["prefetch"]
    is_landing = prefetch != NONE and not rows[prefetch]["is_internal"]
    if prefetch != NONE and not is_landing and state["current"] != NONE:
        _complete_path(rows, index, pages, views, links, state, time)
    evidence = BY_PREFETCH if prefetch != NONE else BY_NEXT_REQUEST if row["role"] <= ACTION else BY_ASSETS
    opens_session = state["current"] != NONE or prefetch != NONE or row["role"] == STYLE
    is_return = page["view"] != NONE and prefetch == NONE
    view = _append_view(views, pages, state, row["referrer"], time, index, evidence, is_return)
    view["line"], view["from_referrer"], view["opens_session"] = prefetch, True, opens_session
    if is_landing:
        view["source"], view["from_referrer"] = prefetch, False
    page["prefetch"], state["evidence_time"] = NONE, row["time"]


def _is_stray(row: Record, page: Record, views: Records, state: Record) -> bool:
    """Whether `row` may cite a page that is not on screen: it was in flight, or it comes from a background tab."""
    is_unknown = page["view"] == NONE and page["prefetch"] == NONE
    if is_unknown and row["status"] >= 400 and row["role"] != ICON:
        return True
    if state["current"] == NONE:
        return bool(row["role"] == POLL)
    current = views[state["current"]]
    if row["role"] == POLL and (page["view"] != NONE or not current["opens_session"]):
        return True
    if row["role"] > ACTION and row["origin_only"] and is_unknown:
        # Assets on another subdomain get the origin as their referrer, whichever page loads them.
        state["mixes_origins"] |= current["line"] != NONE and row["time"] - current["time"] <= LOAD_TIME
    if row["role"] > ACTION and row["origin_only"] and state["mixes_origins"]:
        return True
    if page["view"] == NONE or page["prefetch"] != NONE or row["is_view"]:
        return False
    is_slow = row["role"] == STYLE or row["role"] == IMAGE
    is_late = row["time"] - page["cited_time"] <= (SLOW_ASSET_TIME if is_slow else IN_FLIGHT_TIME)
    if is_late and is_slow:
        page["cited_time"] = row["time"]
    return bool(is_late)


def _estimate_shown_time(rows: Records, index: int, page: Record, views: Records, state: Record) -> int:
    """Assets and bursts come as a page appears. A click shows only that it appeared since the last evidence."""
    row = rows[index]
    comes_on_load = row["role"] > ACTION or row["is_burst"]
    earliest = row["time"] if state["current"] == NONE else state["evidence_time"]
    if page["prefetch"] != NONE:
        prefetch = rows[page["prefetch"]]
        is_latest = state["current"] == NONE or prefetch["time"] >= earliest
        is_click = row["time"] - prefetch["time"] <= IN_FLIGHT_TIME if comes_on_load else not prefetch["is_burst"]
        if is_latest and is_click:
            return int(prefetch["time"])
    return int(row["time"] if comes_on_load else _get_midpoint(earliest, row["time"]))


def _get_midpoint(start: int, end: int) -> int:
    return start + (end - start) // (2 * SECOND) * SECOND


def _complete_path(
    rows: Records, index: int, pages: Records, views: Records, links: Links, state: Record, time: int
) -> None:
    """Insert a step back if the previous page links to the cited one, and the page on screen is not known to."""
    base, target, any_page = rows[index]["day_base"], rows[index]["referrer"], len(pages)
    current = views[state["current"]]
    if has_link(links, base, any_page, any_page, target) or has_link(links, base, any_page, current["page"], target):
        return
    if current["previous"] == NONE:
        return
    previous = views[current["previous"]]
    if previous["page"] != target and has_link(links, base, any_page, previous["page"], target):
        step_time = _get_midpoint(state["evidence_time"], time)
        view = _append_view(views, pages, state, previous["page"], step_time, previous["source"], BY_LINKS, True)
        view["from_referrer"] = previous["from_referrer"]


def _append_view(
    views: Records,
    pages: Records,
    state: Record,
    page_id: int,
    time: int,
    source: int,
    evidence: int,
    is_return: bool = False,
) -> Record:
    """Make a new view the current one. A return takes over the history of the page's earlier view."""
    page, view = _get_page(pages, page_id, state), views[state["view_count"]]
    view["previous"] = state["current"]
    if state["current"] != NONE:
        current = views[state["current"]]
        pages[current["page"]]["cited_time"] = time
        if current["page"] == page_id:
            view["previous"] = current["previous"]
        elif is_return and page["view"] != NONE:
            view["previous"] = _find_history(views, state["current"], page_id)
    view["page"], view["time"], view["source"], view["evidence"] = page_id, time, source, evidence
    view["line"], view["from_referrer"], view["is_return"], view["opens_session"] = NONE, False, is_return, True
    page["view"] = state["current"] = state["view_count"]
    state["view_count"] += 1
    state["evidence_time"] = time
    return view


def _find_history(views: Records, current: int, page_id: int) -> int:
    entry = current
    for _ in range(MAX_BACK_STEPS):
        entry = views[entry]["previous"]
        if entry == NONE:
            break
        if views[entry]["page"] == page_id:
            return int(views[entry]["previous"])
    return current
