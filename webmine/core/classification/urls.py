"""Parsing URLs and referrers into pages: page parameters, aliases and templates."""

from collections import defaultdict

import polars as pl

from webmine.core.classification.data_urls import resolve_page_urls
from webmine.core.classification.page_keys import decode_urls, normalize_page, split_typed_url
from webmine.core.classification.rules import ALIAS_SEPARATOR, Rules
from webmine.core.classification.sources import is_known_source
from webmine.core.classification.url_kinds import classify_urls
from webmine.core.classification.wildcards import match_patterns, strip_hosts
from webmine.core.logs.requests import ABSOLUTE_URL, ANCHOR, normalize_hosts

MAX_PARAMETER_LENGTH = 41  # of the name in a template


def describe_urls(rules: Rules, urls: pl.Series) -> pl.DataFrame:
    """Return each URL's `page` as requested, `query`, the `key` that all its variants share, `template` and `kind`.

    A data URL or a beacon is described as the page that it stands for.
    """
    resolved = resolve_page_urls(urls)
    pages = parse_pages(rules, resolved["url"]).with_columns(query=pl.when(~resolved["is_data"]).then("query"))
    source = normalize_hosts(resolved["beacon_source"]).cast(pl.Categorical)
    return pl.concat(
        [
            pages.select("page", "query", "key", template=_get_template()).cast(pl.Categorical),
            pages.select(has_cache_buster=pl.col("query").str.contains("[0-9]{9}").fill_null(False)),
            classify_urls(rules, pages),
            resolved.drop("url").with_columns(source),
        ],
        how="horizontal",
    )


def describe_referrers(rules: Rules, referrers: pl.Series) -> pl.DataFrame:
    """Return each referrer's host, and the page, query, key and template that it would have on this site.

    `origin_only` is true if it has no path, as between sites. `known_source` marks a search engine or a network.
    `referrer_is_page` is false for an asset or an excluded page, and `referrer_is_script` true for a script or style.
    """
    urls = referrers.replace("", None).str.replace(ABSOLUTE_URL, "").str.replace_all(ANCHOR, "")
    hosts = normalize_hosts(referrers.str.extract(r"^[A-Za-z][\w+.-]*://([^/?#]+)"))
    pages = parse_pages(rules, urls.str.replace(r"^(\?|$)", "/${1}"))
    return pages.hstack(classify_urls(rules, pages)).select(
        pl.col("page", "query", "key").cast(pl.Categorical).name.prefix("referrer_"),
        referrer_template=_get_template().cast(pl.Categorical),
        referrer_host=hosts.cast(pl.Categorical),
        referrer_is_page=((pl.col("kind") == "page") & ~pl.col("excluded")).fill_null(False),
        referrer_is_script=(pl.col("kind") == "style").fill_null(False),
        referrer_is_admin="admin",
        origin_only=urls.is_in(["", "/"]).fill_null(False),
        known_source=is_known_source(pl.lit(hosts)),
    )


def _get_template() -> pl.Expr:
    """Return the path with its variable segments replaced by `*`, and the name of the first query parameter."""
    path = pl.col("key").str.replace(r"\?.*", "").str.replace_all(r"[^/]*[0-9%][^/]*", "*")
    parameter = pl.col("query").str.extract(r"^[A-Za-z_][\w.-]*", 0).str.head(MAX_PARAMETER_LENGTH)
    return pl.concat_str(path, parameter, separator="?", ignore_nulls=True)


def parse_pages(rules: Rules, urls: pl.Series) -> pl.DataFrame:
    """Return the `path`, `query`, `page` and `key` of each of `urls`, which have no host."""
    urls = urls.str.replace(r"[?&]X-ARR-(?:CACHE-HIT|LOG-ID)=.*", "")  # Azure and IIS append these to each logged query
    parts = decode_urls(urls).str.splitn("?", 2).struct.rename_fields(["path", "query"]).struct.unnest()
    pages = parts.with_columns(
        page=pl.concat_str("path", _extract_page_parameters(rules, parts), separator="?", ignore_nulls=True)
    )
    pages = pages.with_columns(page=pl.when(pl.col("path").is_not_null()).then("page"))
    if rules.aliases:
        alias_pages, names = zip(
            *([split_typed_url(page)[1] for page in alias.split(ALIAS_SEPARATOR, 1)] for alias in rules.aliases),
            strict=True,
        )
        names_by_key = dict(
            zip(pl.select(normalize_page(rules, pl.lit(pl.Series(alias_pages)))).to_series(), names, strict=True)
        )
        pages = pages.with_columns(
            page=normalize_page(rules, pl.col("page")).replace_strict(names_by_key, default=pl.col("page"))
        )
    return pages.with_columns(key=normalize_page(rules, pl.col("page")))


def _extract_page_parameters(rules: Rules, parts: pl.DataFrame) -> pl.Series:
    """Return the parameters of each query that identify the page under `rules.parameters`, sorted by name."""
    path_patterns: dict[str, list[str]] = defaultdict(list)
    for parameter in rules.parameters:
        path_pattern, _, name = parameter.rpartition("?")
        path_patterns[name].append(path_pattern or "*")
    page_parameters = pl.Series(dtype=pl.String).extend_constant(None, len(parts))
    candidates = parts.with_row_index().filter(pl.col("query").str.contains_any([f"{name}=" for name in path_patterns]))
    if candidates.is_empty():
        return page_parameters
    directory = pl.col("path").str.replace(r"/(?:index\.php)?$", "")
    path_variants = (pl.col("path"), directory, directory + "/", directory + "/index.php")
    pairs = (
        pl.when(
            pl.any_horizontal(match_patterns(path, strip_hosts(path_patterns[name])) for path in path_variants)
        ).then(pl.col("query").str.extract(f"(?:^|&)({pl.escape_regex(name)}=[^&]+)"))
        for name in sorted(path_patterns)
    )
    matches = candidates.select(pl.concat_str(*pairs, separator="&", ignore_nulls=True).replace("", None))
    return page_parameters.scatter(candidates["index"], matches.to_series())
