"""Separating people who share an address and an agent, as in an office or behind a carrier's NAT.

A browser loads the site's shared stylesheet once. An arrival that loads it in full again is another client.
"""

import numpy as np
import polars as pl

from webmine.core.base.groups import NONE, aggregate_runs, find_in_run
from webmine.core.base.scans import Record, Records, allocate_records, run_scan
from webmine.core.classification.navigation.streams import FETCH, SECOND, STYLE, to_records

MAX_CLIENTS = 64  # active at once at one address with one agent
MAX_RELOAD_SHARE = 0.2  # of clicks; a stylesheet that more of them load again is not cached
MIN_SHARED_LOADS = 3  # with fewer, a full load of the page on screen is a forced reload
LOAD_TIME = 10 * SECOND
MAX_LOOKBACK_ROWS = 500

c = pl.col


def assign_clients(rows: pl.DataFrame, idle_time: int) -> pl.DataFrame:
    """Add `client`, which numbers the browsers of a visit that are active at once, to the ordered stream `rows`."""
    clients = np.zeros(len(rows), np.uint32)
    shared_rows = _select_shared_visits(rows.with_row_index("position"))
    if not shared_rows.is_empty():
        records = to_records(
            shared_rows,
            *("visit", "time", "role", "page", "referrer", "is_internal", "is_marker_load"),
            has_many_loads=c("load_count") >= MIN_SHARED_LOADS,
            loads_marker=bool,
            client=np.uint32,
        )
        run_scan(_attribute_marker_loads, records)
        state = allocate_records(MAX_CLIENTS, id=int, page=int, previous_page=int, last_time=int)
        run_scan(_route_requests, records, state, idle_time)
        clients[shared_rows["position"].to_numpy()] = records["client"]
    return rows.with_columns(client=clients)


def _select_shared_visits(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of visits that load their marker, their most widely used cacheable style, more than once."""
    is_click = (c("role") == FETCH) & c("is_internal")
    loads = rows.select("day", "visit", "url", "role", "status").filter(role=STYLE, status=200)
    load_counts = np.bincount(find_in_run(loads, "visit", "url").to_numpy(), minlength=len(loads))
    loads = loads.with_columns(load_count=load_counts).filter(c("load_count") > 0)
    counts = rows.select("visit", clicks=is_click, arrivals=(c("role") == FETCH) & ~is_click)
    loads = loads.join(aggregate_runs(counts, "visit"), on="visit")
    may_be_shared = (c("load_count") > 1) & (c("arrivals") > 1)
    candidates = rows.filter(c("visit").is_in(loads.filter(may_be_shared)["visit"].implode()))
    if candidates.is_empty():
        return candidates
    reload_count = (c("load_count") - c("arrivals").clip(1)).clip(0)
    markers = (
        loads.with_columns(
            visitors=pl.len().over("day", "url"),
            is_cached=(reload_count.sum() < MAX_RELOAD_SHARE * pl.sum("clicks")).over("day", "url"),
        )
        .filter("is_cached")
        .sort("visitors", "url", descending=[True, False])
        .unique("visit", keep="first")
        .filter(may_be_shared)
    )
    shared_rows = candidates.join(
        markers.select("visit", "load_count", marker="url"), on="visit", maintain_order="left"
    )
    return shared_rows.with_columns(is_marker_load=(c("url") == c("marker")) & (c("status") == 200))


def _attribute_marker_loads(rows: Records) -> None:
    """Set `loads_marker` on the fetch that caused each load of the marker."""
    for index in range(len(rows)):
        load = rows[index]
        if not load["is_marker_load"]:
            continue
        cause = NONE
        for earlier_index in range(index - 1, max(index - MAX_LOOKBACK_ROWS, -1), -1):
            row = rows[earlier_index]
            if row["visit"] != load["visit"] or load["time"] - row["time"] > LOAD_TIME:
                break
            if row["role"] == FETCH and row["page"] == load["referrer"] and not row["loads_marker"]:
                cause = earlier_index
        if cause != NONE:
            rows[cause]["loads_marker"] = True


def _route_requests(rows: Records, clients: Records, idle_time: int) -> None:
    client_count, latest, next_id, has_loaded_marker = 0, 0, 0, False
    for index in range(len(rows)):
        row = rows[index]
        if index == 0 or row["visit"] != rows[index - 1]["visit"]:
            client_count, latest, has_loaded_marker = 1, 0, False
            _reset_client(clients[0], 0)
            next_id = MAX_CLIENTS
        is_reload = row["page"] == clients[latest]["page"] and not row["has_many_loads"]
        if row["loads_marker"] and not row["is_internal"] and has_loaded_marker and not is_reload:
            latest = _find_free_client(clients[:client_count], row["time"] - idle_time)
            is_evicted = latest < client_count and clients[latest]["last_time"] >= row["time"] - idle_time
            _reset_client(clients[latest], next_id if is_evicted else latest)  # a used id would go on in its session
            client_count, next_id = max(client_count, latest + 1), next_id + is_evicted
        elif row["referrer"] != NONE:
            latest = _find_citing_client(clients[:client_count], row, latest, row["time"] - idle_time)
        has_loaded_marker = has_loaded_marker or row["loads_marker"]
        client = clients[latest]
        row["client"], client["last_time"] = client["id"], row["time"]
        page = row["page"] if row["role"] == FETCH else row["referrer"]
        if page != NONE and page != client["page"] and (row["role"] == FETCH or page != client["previous_page"]):
            client["previous_page"], client["page"] = client["page"], page


def _reset_client(client: Record, client_id: int) -> None:
    client["page"] = client["previous_page"] = NONE
    client["id"], client["last_time"] = client_id, 0


def _find_free_client(clients: Records, idle_before: int) -> int:
    """Return the first client that is idle, or else a new one. At MAX_CLIENTS, the least recent is reused."""
    oldest = 0
    for index in range(len(clients)):
        if clients[index]["last_time"] < idle_before:
            return index
        if clients[index]["last_time"] < clients[oldest]["last_time"]:
            oldest = index
    return len(clients) if len(clients) < MAX_CLIENTS else oldest


def _find_citing_client(clients: Records, row: Record, default: int, idle_before: int) -> int:
    """Return the most recent client that is on the page that `row` cites, or else one that was on it just before."""
    best, best_rank = default, (0, 0)
    for index in range(len(clients)):
        client = clients[index]
        closeness = 2 if client["page"] == row["referrer"] else int(client["previous_page"] == row["referrer"])
        if closeness > 0 and client["last_time"] >= idle_before and (closeness, client["last_time"]) > best_rank:
            best, best_rank = index, (closeness, client["last_time"])
    return best
