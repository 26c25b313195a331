"""Classifying the requests of some whole days. No day's result depends on which other days are in the batch.

The first pass summarises each day. The second takes what the summaries of all days show, and finds the views.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import polars as pl

from webmine.core.base.outcomes import Outcome, Reason
from webmine.core.classification.navigation.prefetching import count_prefetch_evidence
from webmine.core.classification.request_attributes import describe_requests, get_visit_id, to_reason_literal
from webmine.core.classification.rules import Rules
from webmine.core.classification.site_settings import InferredSiteSettings, combine_statistics, count_template_evidence
from webmine.core.classification.view_detection import build_streams, detect_page_views
from webmine.core.classification.visits import summarize_visits

_PAGE_REASONS = [reason.name for reason in Reason if reason.outcome in (Outcome.OTHER, Outcome.PAGE_VIEWS)]

c = pl.col


class Classification(NamedTuple):
    requests: pl.DataFrame  # with their final `reason`, `client` and `by_human`
    views: pl.DataFrame  # of humans, as `detect_page_views` returns them


@dataclass(frozen=True, eq=False)
class RequestBatch:
    requests: pl.DataFrame
    streams: pl.DataFrame
    cited_hosts: pl.DataFrame
    rules: Rules

    @classmethod
    def prepare(cls, load_requests: Callable[[], pl.DataFrame], rules: Rules, site_key: bytes) -> Self:
        """`load_requests` returns stored requests with their `day`. As an argument, they would not be freed early."""
        return cls(*build_streams(describe_requests(load_requests(), rules, site_key), rules), rules)

    def summarize_visits(self) -> pl.DataFrame:
        return summarize_visits(self.requests, self.streams, self.rules)

    def compute_statistics(self) -> pl.DataFrame:
        """Return rows as in `site_settings.STATISTICS`."""
        hosts = self.requests.select("day", "host", "is_fetch", "declared").filter("is_fetch", ~c("declared"))
        return combine_statistics(
            {
                "template": count_template_evidence(self.streams),
                "logged host": hosts.group_by("day", name="host").agg(fetches=pl.len()),
                "cited host": self.cited_hosts.filter(c("matched") > 0).select(
                    "day", name="referrer_host", visits="matched"
                ),
                "prefetching": count_prefetch_evidence(self.streams),
            }
        )

    def classify(
        self, visitor_labels: pl.DataFrame, site_settings: InferredSiteSettings, prefetch_settings: pl.DataFrame
    ) -> Classification:
        """`visitor_labels` are from `select_applied_labels`, and `prefetch_settings` as in PREFETCH_SETTINGS."""
        reason, label = c("reason"), c("label")
        is_undeclared, is_staff = reason >= to_reason_literal(Reason.PROBING), label == Reason.STAFF.name
        labels = visitor_labels.with_columns(visit=get_visit_id()).drop("day", "visitor")
        labels = self.requests.select("visit").join(labels, on="visit", how="left", maintain_order="left")
        on_staff_page = c("is_partly_staff") & (c("admin") | c("referrer_is_admin"))
        requests = self.requests.hstack(labels.drop("visit")).with_columns(
            label=pl.when(on_staff_page).then(to_reason_literal(Reason.STAFF)).otherwise(label)
        )
        requests = requests.with_columns(by_human=is_undeclared & label.is_null() & ~c("excluded"))
        detection = detect_page_views(requests, self.streams, site_settings, prefetch_settings, self.rules)
        requests = requests.with_columns(
            client=detection.clients,
            reason=pl.when(is_undeclared, ~is_staff)
            .then(label)
            .when(reason.is_in(_PAGE_REASONS), is_staff)
            .then(label)
            .otherwise(pl.lit(detection.reasons).fill_null(reason)),
        )
        return Classification(requests, detection.views)
