"""The tables of totals, pages, actions and sources."""

from dataclasses import asdict

import polars as pl

from apps.analysis.cache import cached_on_disk
from apps.analysis.sessions import load_sessions
from apps.analysis.tables import Column, TableDefinition, register_table
from apps.sites.models import Site
from apps.traffic.summary import load_summary
from webmine.core.segments.segment import Segment
from webmine.core.traffic.pages import build_action_table, build_page_table, build_transition_table
from webmine.core.traffic.sources import build_source_table

DIMENSION_COLUMNS = {
    "channels": [Column("channel", "Channel")],
    "sources": [Column("source", "Source"), Column("channel", "Channel")],
    "campaigns": [Column("campaign", "Campaign")],
    "landings": [Column("landing", "Landing page", "route")],
    "devices": [Column("device", "Device")],
    "browsers": [Column("browser", "Browser")],
    "systems": [Column("system", "System")],
    "countries": [Column("country_name", "Country"), Column("country", "Code")],
    "search-terms": [Column("search_term", "Search term")],
    "site-searches": [Column("site_search", "Site search")],
}


def _load_totals(site: Site, segment: Segment) -> pl.DataFrame:
    summary = load_summary(site, segment)
    return pl.DataFrame([asdict(summary.totals) | {"program_share": summary.bot_share}])


def _load_days(site: Site, segment: Segment) -> pl.DataFrame:
    return load_summary(site, segment).days


@cached_on_disk
def load_page_table(site: Site, segment: Segment) -> pl.DataFrame:
    return build_page_table(load_sessions(site, segment))


@cached_on_disk
def _load_transitions(site: Site, segment: Segment) -> pl.DataFrame:
    return build_transition_table(load_sessions(site, segment))


@cached_on_disk
def load_action_table(site: Site, segment: Segment) -> pl.DataFrame:
    return build_action_table(load_sessions(site, segment))


@cached_on_disk
def _load_source_table(site: Site, segment: Segment, dimension: str) -> pl.DataFrame:
    return build_source_table(load_sessions(site, segment), dimension)


def _register_source_table(dimension: str, description: str) -> TableDefinition:
    def load_rows(site: Site, segment: Segment) -> pl.DataFrame:
        return _load_source_table(site, segment, dimension)  # positional, so that `dimension` is in the cache key

    columns = [
        *DIMENSION_COLUMNS[dimension],
        Column("sessions", "Sessions", "bar"),
        Column("share", "Share", "percent"),
        Column("visitors", "Visitors", "count"),
        Column("views_per_session", "Views per session", "number"),
        Column("single_page_share", "Bounce rate", "percent", help="Share of sessions with only one page view"),
    ]
    if dimension != "landings":
        columns.append(Column("top_landing", "Top landing page", "route"))
    definition = TableDefinition(dimension, description, load_rows, columns, position=130, default_sort="-sessions")
    return register_table(definition)


register_table(TableDefinition("totals", "Sessions, visitors, views and pages.", _load_totals, position=10))
register_table(TableDefinition("days", "Sessions on each day.", _load_days, position=20))
PAGE_TABLE = register_table(
    TableDefinition(
        "pages",
        "Each page's views, entries, exits and time.",
        load_page_table,
        [
            Column("page", "Page", "route"),
            Column("views", "Views", "bar"),
            Column("sessions", "Sessions", "count"),
            Column("entries", "Entries", "count", help="Sessions that start here"),
            Column("exits", "Exits", "count", help="Sessions that end here"),
            Column("exit_share", "Exit rate", "percent", help="Share of its views that ended a session"),
            Column("seconds", "Time on page", "duration", help="Median, of the views that were not exits"),
        ],
        position=100,
        default_sort="-views",
    )
)
register_table(TableDefinition("steps", "The ways from each page to the next.", _load_transitions, position=110))
ACTION_TABLE = register_table(
    TableDefinition(
        "actions",
        "Downloads and form posts.",
        load_action_table,
        [
            Column("page", "URL", "route"),
            Column("action", "Type"),
            Column("times", "Count", "bar"),
            Column("sessions", "Sessions", "count"),
            Column("visitors", "Visitors", "count"),
        ],
        position=120,
        default_sort="-times",
    )
)
SOURCE_TABLES = {
    dimension: _register_source_table(dimension, description)
    for dimension, description in (
        ("channels", "Sessions by channel, with where each leads."),
        ("sources", "Sessions by search engine, network and referring site."),
        ("campaigns", "Sessions by campaign."),
        ("landings", "Sessions by first page."),
        ("devices", "Sessions by kind of device."),
        ("browsers", "Sessions by browser."),
        ("systems", "Sessions by operating system."),
        ("countries", "Sessions by country."),
        (
            "search-terms",
            "Sessions by the term that led to the site from a search engine, if several visitors share it.",
        ),
        ("site-searches", "Sessions by the terms in the site's own search that several visitors share."),
    )
}
