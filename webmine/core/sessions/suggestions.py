"""Suggesting rules from the data: page parameters, aliases, non-pages and page groups."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from webmine.core.base.outcomes import Reason
from webmine.core.classification.rules import ALIAS_SEPARATOR, Rules
from webmine.core.classification.site_settings import match_templates
from webmine.core.sessions.pipeline import SessionizationResult

MAX_SUGGESTIONS_PER_KIND = 3
MIN_ALIAS_VISITORS = 5
MIN_GROUP_SIZE = 20
# Query parameters for tracking, search, pagination, sorting and cache busting.
IGNORED_PARAMETERS = (
    r"(?i)^(?:utm_|mtm_|pk_|mc_|_)|clid$|token|redirect|return"
    r"|^(?:ref|source|src|from|q|s|query|search|keywords?|term|paged?|offset|start|limit|sort|order(?:by)?|dir"
    r"|v|ver|t|ts|time|rand|cb|nocache|replytocom|share|x|y)$"
)

c = pl.col


@dataclass(frozen=True)
class Suggestion:
    """A `line` to append to the list field of `Rules` that `setting` names."""

    text: str
    setting: str
    line: str
    views: int  # the count of views that it would affect

    def apply_to(self, rules: Rules) -> Rules:
        lines = getattr(rules, self.setting)
        changes: dict[str, Any] = {self.setting: (*lines, self.line)}
        return rules if self.line in lines else replace(rules, **changes)


def suggest_rules(result: SessionizationResult) -> list[Suggestion]:
    """Return the suggestions by descending view count, with page groups last."""
    views = result.requests.filter(reason=Reason.VIEW.name).select(
        c("page", "key", "query").cast(pl.String), "visitor", "status", "size"
    )
    suggestions = [*_suggest_parameters(views), *_suggest_aliases(views), *_suggest_non_pages(result)]
    return [*sorted(suggestions, key=lambda suggestion: -suggestion.views), *_suggest_groups(result)]


def _iter_top_rows(rows: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
    return rows.sort("views", rows.columns[0], descending=[True, False]).head(MAX_SUGGESTIONS_PER_KIND).iter_rows()


def _suggest_parameters(views: pl.DataFrame) -> Iterator[Suggestion]:
    """Suggest query parameters with several values that are each requested by several visitors."""
    pairs = views.select("page", "visitor", pair=c("query").str.split("&")).explode("pair").drop_nulls()
    pairs = pairs.filter(~c("page").str.contains(c("pair"), literal=True)).select(
        "visitor",
        c("pair").str.extract_groups(r"^(?P<name>[\w.\[\]-]+)=(?P<value>[^…]+)$").struct.unnest(),
        path=c("page").str.replace(r"\?.*", ""),
    )
    by_value = pairs.filter(~c("name").str.contains(IGNORED_PARAMETERS)).group_by("path", "name", "value")
    values = by_value.agg(views=pl.len(), visitors=c("visitor").n_unique())
    names = values.group_by("path", "name").agg(pl.sum("views"), values=pl.len(), shared=(c("visitors") > 1).sum())
    names = names.filter(c("shared") >= 3, c("shared") * 4 >= c("values")).drop("shared")
    for path, name, view_count, value_count in _iter_top_rows(names):
        text = f"{path} has {value_count:,} values of “{name}”: treat them as pages?"
        yield Suggestion(text, "parameters", f"{path}?{name}", view_count)


def _suggest_aliases(views: pl.DataFrame) -> Iterator[Suggestion]:
    """Suggest merging a directory and a page in it if their usual response size is equal, and no other page has it."""
    by_size = views.filter(c("status") == 200, c("size") > 0).group_by("key", "size")
    sizes = by_size.agg(pl.min("page"), views=pl.len(), visitors=c("visitor").n_unique())
    modal_sizes = sizes.filter(c("views") * 2 > pl.sum("views").over("key"), c("visitors") >= MIN_ALIAS_VISITORS)
    modal_sizes = modal_sizes.filter(pl.len().over("size") == 2)
    parent = c("key_right").str.replace(r"/[^/]+$", "").replace("", "/")
    pairs = modal_sizes.join(modal_sizes, on="size").filter(c("key") == parent, c("key") != c("key_right"))
    for directory, page, view_count in _iter_top_rows(pairs.select("page", "page_right", views="views_right")):
        yield Suggestion(
            f"{directory} and {page} look like one page: merge them?",
            "aliases",
            page + ALIAS_SEPARATOR + directory,
            view_count,
        )


def _suggest_non_pages(result: SessionizationResult) -> Iterator[Suggestion]:
    """Suggest URL templates that look embedded, but lack the evidence that `infer_site_settings` requires."""
    statistics = result.statistics.filter(topic="template").with_columns(c("name").cast(pl.String))
    statistics = statistics.filter(~match_templates(statistics["name"], result.site_settings.embedded))
    paths = statistics.group_by(c("name").str.replace(r"\?.*", "")).agg(
        pl.sum("hits", "cited"), views=pl.sum("fetches")
    )
    candidates = paths.filter(c("hits") >= 2, c("hits") * 10 >= c("views") * 8, c("cited") == 0)
    candidates = candidates.filter(~c("name").str.starts_with("/*"))
    for template, view_count in _iter_top_rows(candidates.select("name", "views")):
        text = f"{template} is only ever loaded along with another page: mark it as not a page?"
        yield Suggestion(text, "not_pages", template, view_count)


def _suggest_groups(result: SessionizationResult) -> Iterator[Suggestion]:
    """Suggest patterns for many pages that differ only in ids, dates or the last path segment."""
    sessions = result.sessions
    pages = sessions.page_names.gather(sessions.page_ids).rename("page").value_counts(name="views")
    pattern = (
        c("page")
        .str.replace(r"/[^/]+/?$", "/*")
        .str.replace_all(r"/(?:[0-9]+|[^/]*[0-9]{3}[^/]*)/", "/*/")
        .str.replace_all(r"/[0-9]+/", "/*/")
    )
    date_pattern = c("page").str.extract(r"^((?:/[^/]+)?/(?:19|20))\d\d/\d\d/.") + "*/*/*"
    by_pattern = pages.filter(~c("page").str.contains(r"[*?]")).group_by(pattern=pl.coalesce(date_pattern, pattern))
    groups = by_pattern.agg(pl.sum("views"), pages=pl.len())
    for name, view_count, page_count in _iter_top_rows(
        groups.filter(c("pages") >= MIN_GROUP_SIZE, ~c("pattern").str.contains(r"^[^/]*/\*"))
    ):
        yield Suggestion(f"{page_count:,} pages fit {name}: count them as one?", "groups", name, view_count)
