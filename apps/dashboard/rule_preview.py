"""Applying rules to a sample of a site's latest requests, to preview a change and to suggest rules."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from apps.analysis.cache import cached_on_disk
from apps.ingestion.rules import get_latest_rules
from apps.sites.models import Site
from apps.storage.requests import count_requests_by_day, load_requests
from webmine.core.base.outcomes import Outcome, Reason
from webmine.core.classification.rules import Rules
from webmine.core.sessions.pipeline import SessionizationResult, sessionize_requests
from webmine.core.sessions.suggestions import Suggestion, suggest_rules

SAMPLE_REQUESTS = 300_000


@dataclass(frozen=True)
class RulesEffect:
    """The result of one set of rules on the sample."""

    sessions: int
    outcomes: dict[Outcome, int]  # line counts, for the outcomes that rules can affect
    views: pl.DataFrame  # `page` and `views`, by descending views

    @classmethod
    def from_result(cls, result: SessionizationResult) -> RulesEffect:
        outcomes = dict.fromkeys(list(Outcome)[list(Outcome).index(Outcome.CRAWLERS) :], 0)
        for reason, line_count in result.requests["reason"].value_counts().iter_rows():
            outcomes[Reason[reason].outcome] += line_count
        views = result.sessions.page_names.gather(result.sessions.page_ids).rename("page").value_counts(name="views")
        return cls(len(result.sessions), outcomes, views.sort("views", "page", descending=[True, False]))

    @property
    def pages(self) -> int:
        return len(self.views)


@dataclass(frozen=True)
class RulesPreview:
    first_day: date
    last_day: date
    is_complete: bool  # false if the sample omits older days or some visitors
    before: RulesEffect
    after: RulesEffect

    @property
    def added_pages(self) -> pl.DataFrame:
        return self.after.views.join(self.before.views, on="page", how="anti", maintain_order="left")

    @property
    def removed_pages(self) -> pl.DataFrame:
        return self.before.views.join(self.after.views, on="page", how="anti", maintain_order="left")


def preview_rules(site: Site, rules: Rules) -> RulesPreview | None:
    """Compare `rules` with those of `site`. Return None if it has no requests."""
    requests, is_complete = _sample_latest_requests(site)
    if requests.is_empty():
        return None
    before, after = (
        RulesEffect.from_result(sessionize_requests(requests, rule_set, bytes(site.key)))
        for rule_set in (Rules.from_mapping(site.rules), rules)
    )
    days = requests["day"].sort()
    return RulesPreview(days[0], days[-1], is_complete, before, after)


def load_suggestions(site: Site) -> list[Suggestion]:
    """Return the suggestions that the site's latest rules do not include yet, by descending impact."""
    rules = get_latest_rules(site)
    return [suggestion for suggestion in _compute_suggestions(site) if suggestion.apply_to(rules) != rules]


@cached_on_disk
def _compute_suggestions(site: Site) -> list[Suggestion]:
    requests, _ = _sample_latest_requests(site)
    if requests.is_empty():
        return []
    return suggest_rules(sessionize_requests(requests, Rules.from_mapping(site.rules), bytes(site.key)))


def _sample_latest_requests(site: Site) -> tuple[pl.DataFrame, bool]:
    """Return about SAMPLE_REQUESTS requests of the latest days, sampled by visitor, and whether that is all."""
    request_counts = count_requests_by_day(site)
    days, total = [], 0
    for day in sorted(request_counts, reverse=True):
        if total >= SAMPLE_REQUESTS:
            break
        days.append(day)
        total += request_counts[day]
    modulus = max(1, total // SAMPLE_REQUESTS)
    requests = load_requests(site, days).filter(pl.coalesce("person", "address", 0) % modulus == 0)
    return requests, len(days) == len(request_counts) and modulus == 1
