"""The overview's short lists of pages, sources and goals. A click on a row filters the overview by it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import polars as pl
from django.http import HttpRequest

from apps.analysis.tables import Row, get_tables
from apps.sites.models import Site
from apps.traffic.links import format_exit_route
from apps.traffic.tables import PAGE_TABLE
from apps.ui.links import build_sessions_url, build_site_url
from apps.ui.periods import build_overview_url
from webmine.core.segments.segment import NO_VALUE

MAX_ROWS = 7


class RankedRow(NamedTuple):
    label: str
    session_count: int
    share: float  # of the first row's sessions
    filter_url: str
    sessions_url: str


class Ranking(NamedTuple):
    title: str
    rows: list[RankedRow]
    table_url: str


def build_rankings(request: HttpRequest, site: Site) -> list[Ranking]:
    """Return the rankings of the segment of `request`. One is omitted if the logs lack its field."""

    def rank_rows(
        frame: pl.DataFrame, label_column: str, count_column: str, get_filters: Callable[[Row], Mapping[str, str]]
    ) -> list[RankedRow]:
        top_rows = frame.filter(pl.col(count_column) > 0).top_k(
            MAX_ROWS, by=[count_column, label_column], reverse=[False, True]
        )
        rows = top_rows.sort(count_column, label_column, descending=[True, False]).to_dicts()
        return [
            RankedRow(
                row[label_column],
                row[count_column],
                row[count_column] / rows[0][count_column],
                build_overview_url(request, site, **get_filters(row)),
                build_sessions_url(request, site, **get_filters(row)),
            )
            for row in rows
        ]

    def load_frame(table_name: str) -> pl.DataFrame:
        return get_tables()[table_name].load_data(site, request.GET).frame

    def build_page_ranking(title: str, count_column: str, get_filters: Callable[[Row], Mapping[str, str]]) -> Ranking:
        table_url = build_site_url(request, "traffic:pages", site.pk, **{f"{PAGE_TABLE.name}.sort": f"-{count_column}"})
        return Ranking(title, rank_rows(pages, "page", count_column, get_filters), table_url)

    def build_dimension_ranking(title: str, table_name: str, *keys: str, label: str = "") -> Ranking:
        """The column `label` defaults to the first of `keys` that has a value, as the channel of a direct session."""
        frame = load_frame(table_name).with_columns(label=pl.coalesce(label or keys))
        if frame["label"].is_null().all():
            frame = frame.clear()
        frame = frame.with_columns(pl.col("label").fill_null(NO_VALUE))
        rows = rank_rows(frame, "label", "sessions", lambda row: _get_key_filters(frame, row, keys))
        return Ranking(title, rows, build_site_url(request, "traffic:sources", site.pk, table_name))

    pages = load_frame(PAGE_TABLE.name)
    goal_rows = rank_rows(load_frame("goals"), "name", "reached", lambda row: {"reached": row["steps"]})
    rankings = [
        build_page_ranking("Top pages", "sessions", lambda row: {"through": row["page"]}),
        build_page_ranking("Entry pages", "entries", lambda row: {"landing": row["page"]}),
        build_page_ranking("Exit pages", "exits", lambda row: {"through": format_exit_route(row["page"])}),
        build_dimension_ranking("Sources", "sources", "source", "channel"),
        build_dimension_ranking("Countries", "countries", "country", label="country_name"),
        build_dimension_ranking("Devices", "devices", "device"),
        Ranking("Goals", goal_rows, build_site_url(request, "goals:goals", site.pk)),
    ]
    return [ranking for ranking in rankings if ranking.rows]


def _get_key_filters(frame: pl.DataFrame, row: Row, keys: tuple[str, ...]) -> dict[str, str]:
    """Return the filters that select the sessions of `row`: one key if that is enough, otherwise all of `keys`."""
    for key in keys:
        if row[key] is not None and (frame[key] == row[key]).sum() == 1:
            return {key: row[key]}
    return {key: row[key] or NO_VALUE for key in keys}
