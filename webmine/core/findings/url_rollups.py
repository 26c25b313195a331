"""What the detectors that read `Rollups.urls` have in common."""

import polars as pl

from webmine.core.classification.declared_bots import Category
from webmine.core.findings.finding import DetailsLink

CRAWLER_CATEGORIES = [Category.SEARCH_ENGINE.value, Category.AI_CRAWLER.value, Category.SEO_TOOL.value]
FORM_PATH = r"(?i)(?:\b|_)(?:comments?|contacts?|feedback|guestbook|register|sign[-_]?up|subscribe)(?:\b|_)"
CRAWLER_SEVERITY = 3  # on the share of crawlers' requests; no visitor is known to be affected


def rank_by_requests(rows: pl.DataFrame, column: str) -> list[str]:
    """Return the distinct values of `column`, the most requested first."""
    return rows.group_by(column).agg(pl.sum("requests")).sort(-pl.col("requests"), column)[column].to_list()


def link_to_failures(search_text: str) -> DetailsLink:
    return DetailsLink("health:health", {"health-urls.q": search_text, "health-urls.sort": "-client_errors"})
