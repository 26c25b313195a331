"""The report: a self-contained HTML file without scripts or external resources."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl
from django.conf import settings
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.text import slugify

from apps.analysis.periods import load_log_bounds
from apps.analysis.profiles import get_profile_names
from apps.analysis.tables import Column, get_tables
from apps.findings.movers import describe_traffic_change
from apps.findings.templatetags.finding_filters import format_change
from apps.ingestion.quality import load_quality_notes
from apps.reports.models import ReportNote
from apps.reports.opening import describe_bots, describe_goals, describe_top_source, describe_totals
from apps.sites.models import Site
from apps.traffic.summary import TrafficSummary, Trend, load_summary
from apps.trails.paths import TopPaths, load_top_paths
from apps.ui.tables import Table
from apps.ui.templatetags.formatting import format_count, format_day, format_percent
from webmine.core.base.routes import ROUTE_SEPARATOR
from webmine.core.segments.segment import Segment
from webmine.core.sessions.quality import QualityNote
from webmine.core.trails.parameters import MIN_VISITORS

MAX_ROWS = 10
MAX_GOAL_ROWS = 5
MAX_DETAILED_GOALS = 5
MAX_FINDINGS = 5
STYLESHEETS = ("ui/theme.css", "ui/layout.css", "ui/data.css", "findings/findings.css", "reports/document.css")
SOURCE_SECTION_TITLES = {"channels": "Channels", "sources": "Referrers", "campaigns": "Campaigns"}


class Section(NamedTuple):
    title: str
    table: Table


class Metric(NamedTuple):
    """A formatted total, and its change from the previous period."""

    label: str
    value: str
    change: str = ""


@dataclass(frozen=True)
class Report:
    """The totals and the first rows of each table, for the HTML file and the weekly e-mail."""

    site: Site
    segment: Segment
    note_override: str | None = None  # replaces the site's `ReportNote`

    def render_html(self) -> str:
        styles = "\n".join((settings.BASE_DIR / "static" / name).read_text(encoding="utf-8") for name in STYLESHEETS)
        context = {"site": self.site, "report": self, "styles": styles, "created": timezone.now()}
        return render_to_string("reports/document.html", context)

    def build_file_name(self, extension: str) -> str:
        parts = [slugify(self.site.name.replace(".", "-")) or "site", *map(str, self._period_bounds)]
        return f"{'_'.join(parts)}.{extension}"

    def load_table(self, name: str, **parameters: str) -> pl.DataFrame:
        return get_tables()[name].load_data(self.site, self.segment.to_dict() | parameters).frame

    @property
    def _period_bounds(self) -> list[date]:
        """The first and last day: one date if they are equal, and none if the logs have no times."""
        first_day, last_day = load_log_bounds(self.site)
        bounds = self.segment.since or first_day, self.segment.until or last_day
        return [day for day in dict.fromkeys(bounds) if day]

    @property
    def period(self) -> str:
        return " – ".join(map(format_day, self._period_bounds))

    @property
    def filters(self) -> list[tuple[str, str]]:
        """The label and value of each filter of `segment`, except the period."""
        profile_names = get_profile_names(self.site) if self.segment.has_profile_filter else {}
        return list(self.segment.describe_filters(profile_names).values())

    @cached_property
    def summary(self) -> TrafficSummary:
        return load_summary(self.site, self.segment)

    @cached_property
    def quality_notes(self) -> list[QualityNote]:
        return load_quality_notes(self.site, self.segment.since, self.segment.until)

    @property
    def trend(self) -> Trend | None:
        """None if the trend covers only the last days of the period, as it would be misread beside the totals."""
        trend = self.summary.trend
        return trend if trend and trend.covers_period else None

    @property
    def metrics(self) -> list[Metric]:
        """Totals that the logs do not provide are omitted."""
        totals = self.summary.totals
        metrics = []
        for name in ("sessions", "visitors", "views"):
            if count := getattr(totals, name):
                change = format_change(count, getattr(self.trend.previous, name)) if self.trend else ""
                metrics.append(Metric(name.title(), format_count(count), change))
        if totals.unverified_sessions:
            metrics.insert(1, Metric("Of which unverified", format_count(totals.unverified_sessions)))
        return [*metrics, Metric("Bounce rate", format_percent(totals.single_page / totals.sessions))]

    @cached_property
    def note(self) -> str:
        if self.note_override is not None:
            return self.note_override
        return ReportNote.objects.filter(site=self.site).values_list("text", flat=True).first() or ""

    @cached_property
    def opening(self) -> str:
        """What happened in the period, against the one before if the logs have it. There must be a session."""
        totals = self.summary.totals
        previous_goals = Report(self.site, self.trend.previous_segment).goals if self.trend else []
        sentences = [
            describe_totals(totals),
            describe_traffic_change(self.site, self.segment),
            describe_top_source(self.load_table("sources"), totals.sessions),
            *describe_goals(self.goals, {goal["name"]: goal["reached"] for goal in previous_goals}),
            describe_bots(self.summary),
        ]
        return " ".join(filter(None, sentences))

    @cached_property
    def findings(self) -> list[dict[str, Any]]:
        return self.load_table("findings").filter(status="open").head(MAX_FINDINGS).to_dicts()

    @cached_property
    def daily_chart(self) -> dict[str, Any] | None:
        days = self.summary.days
        if len(days) < 2:
            return None
        return {
            "bars": days.rows(),
            "max_sessions": days["sessions"].max(),
            "first_day": days["day"][0],
            "last_day": days["day"][-1],
        }

    @cached_property
    def paths(self) -> TopPaths:
        return load_top_paths(self.site, self.segment)

    @cached_property
    def path_section(self) -> Section | None:
        return _build_section(self.paths.title, self.paths.frame, get_tables()["paths"].columns)

    @cached_property
    def goals(self) -> list[dict[str, Any]]:
        return self.load_table("goals").to_dicts()

    @cached_property
    def goal_sections(self) -> list[tuple[dict[str, Any], list[Section]]]:
        """Each goal with its sections. Only the first `MAX_DETAILED_GOALS` with a conversion have any."""
        detailed_goals = [goal for goal in self.goals if goal["reached"]][:MAX_DETAILED_GOALS]
        return [
            (goal, self._build_goal_sections(goal["steps"]) if goal in detailed_goals else []) for goal in self.goals
        ]

    @cached_property
    def sections(self) -> list[Section]:
        tables = get_tables()
        profile_columns = tables["profiles"].select_columns("name", "route", "sessions", "share")
        sections = [
            _build_section("Profiles", self.load_table("profiles").filter(hidden=False), profile_columns),
            _build_section("Top pages", self.load_table("pages"), tables["pages"].columns),
        ]
        for name, title in SOURCE_SECTION_TITLES.items():
            columns = [
                column for column in tables[name].columns if column.name not in ("visitors", "views_per_session")
            ]
            sections.append(_build_section(title, self.load_table(name).drop_nulls(columns[0].name), columns))
        bot_columns = tables["bots"].select_columns("bot", "category", "requests", "bytes", "coverage")
        company_columns = tables["bot-companies"].select_columns("company", "bots", "requests", "bytes", "sessions")
        sections += [
            _build_section("Bots", self.load_table("bots"), bot_columns),
            _build_section("Search engines and AI companies", self.load_table("bot-companies"), company_columns),
        ]
        return [section for section in sections if section]

    def _build_goal_sections(self, steps: str) -> list[Section]:
        def build_goal_section(
            title: str, name: str, predicate: pl.Expr | bool = True, max_rows: int | None = MAX_GOAL_ROWS
        ) -> Section | None:
            rows = self.load_table(name, steps=steps).filter(predicate)
            return _build_section(title, rows, get_tables()[name].columns, max_rows)

        sections = [
            build_goal_section("Funnel", "goal-funnel", max_rows=None) if ROUTE_SEPARATOR in steps else None,
            build_goal_section("Conversion paths", "goal-routes", pl.col("visitors") >= MIN_VISITORS),
            build_goal_section("By channel", "goal-channels", pl.col("channel").is_not_null()),
            build_goal_section("Drop-off pages", "goal-exits"),
        ]
        return [section for section in sections if section]


def _build_section(
    title: str, rows: pl.DataFrame, columns: Sequence[Column], max_rows: int | None = MAX_ROWS
) -> Section | None:
    """Return None if `rows` is empty. Columns that are null in all of the first `max_rows` are omitted."""
    rows = rows[:max_rows]
    if rows.is_empty():
        return None
    columns = [column for column in columns if rows[column.name].null_count() < len(rows)]
    return Section(title, Table(HttpRequest(), slugify(title), rows, columns, page_size=len(rows)))
