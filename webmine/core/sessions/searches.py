"""Search terms, from the referrer of a search engine and from the query of the site's own search."""

import re
from urllib.parse import unquote_plus

import polars as pl

from webmine.core.base.frames import map_distinct
from webmine.core.classification.sources import is_search_engine
from webmine.core.logs.constants import REDACTED
from webmine.core.sessions.dataset import Sessions

MIN_TERM_VISITORS = 5  # a rarer term may identify a person
MAX_TERM_LENGTH = 100
# `p` is Yahoo's, `text` Yandex's, and `wd` and `word` are Baidu's.
_ENGINE_PARAMETERS = "q|query|as_q|p|text|wd|word"
_SITE_PARAMETERS = "q|s|k|query|search(?:_?(?:query|terms?|word|text|string)|_api_fulltext)?|keywords?|keys|terms?"
# A redacted value, a URL (a search engine's redirect), a path (Drupal's `?q=node/1`), or a code such as X's `?s=20`.
_NON_TERM = re.compile(rf"{REDACTED}|\ufffd|://|^\S*/\S*$|^[0-9]{{1,2}}$")


def extract_engine_terms(origins: pl.Series, queries: pl.Series) -> pl.Series:
    """Return the search term of each referrer, given its host in `origins` and its query in `queries`, or null."""
    is_engine = map_distinct(origins, lambda hosts: hosts.to_frame().select(is_search_engine(pl.first()))).to_series()
    return _extract_terms(pl.select(pl.when(is_engine).then(queries)).to_series(), _ENGINE_PARAMETERS)


def extract_site_terms(queries: pl.Series) -> pl.Series:
    """Return the search term in each of the `queries` of page views, or null."""
    return _extract_terms(queries, _SITE_PARAMETERS)


def _extract_terms(queries: pl.Series, parameter_pattern: str) -> pl.Series:
    def extract_distinct(distinct_queries: pl.Series) -> pl.DataFrame:
        values = distinct_queries.str.extract(f"(?i)(?:^|&)(?:{parameter_pattern})=([^&]+)")
        indices = values.is_not_null().arg_true()
        terms = pl.Series([_normalize_term(value) for value in values.gather(indices)], dtype=pl.String)
        return (values.scatter(indices, terms) if len(indices) else values).cast(pl.Categorical).to_frame()

    return map_distinct(queries, extract_distinct).to_series()


def _normalize_term(value: str) -> str | None:
    term = " ".join(unquote_plus(value).lower().split())
    is_valid = 0 < len(term) <= MAX_TERM_LENGTH and term.replace("\u200c", "").isprintable()  # part of Persian spelling
    return term if is_valid and not _NON_TERM.search(term) else None


def select_shared_searches(sessions: Sessions, kind: str) -> pl.DataFrame:
    """Return `term` and `session_index` of each search of `kind` whose term MIN_TERM_VISITORS visitors share."""
    visitors = sessions.attributes.select("number", "visitor").with_row_index("session_index")
    searches = sessions.searches.filter(kind=kind).join(visitors, on="number")
    return searches.filter(pl.n_unique("visitor").over("term") >= MIN_TERM_VISITORS).select("term", "session_index")
