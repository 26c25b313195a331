"""The tables of bots: what each takes, what its company sends back, and the effect of a rule in robots.txt."""

import re
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

import polars as pl

from webmine.core.base.frames import compute_share, map_distinct
from webmine.core.classification.declared_bots import Category
from webmine.core.classification.page_keys import normalize_page
from webmine.core.classification.rules import Rules
from webmine.core.classification.wildcards import strip_host
from webmine.core.rollups.daily import IS_BOT, IS_SUCCESS, UNDECLARED
from webmine.core.rollups.health import count_statuses

MIN_TREND_REQUESTS = 20
MAX_STOPPED_REQUESTS = 2  # per day: a bot that obeys still reads robots.txt
BASELINE_DAYS = 14  # the logged days before a rule that its effect is measured against

c = pl.col
_IS_SEARCH_ENGINE = c("category") == Category.SEARCH_ENGINE.value
_COMPANY_CATEGORIES = [Category.SEARCH_ENGINE.value, Category.AI_CRAWLER.value, Category.AI_ASSISTANT.value]
_CATEGORIES_IGNORING_ROBOTS = (Category.LIBRARY, Category.SCANNER, Category.MONITOR, UNDECLARED)
# Pages that sites keep out of search engines on purpose.
_UNINDEXED_PATH = r"(?i)/(?:cart|basket|checkout|(?:my-)?account|log-?(?:in|out)|sign-?in|search|admin)(?:[/?.]|$)"
_ROBOTS_TOKEN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_. -]*")


class Company(NamedTuple):
    bot_pattern: str
    sources: tuple[str, ...]  # keys of `sources.KNOWN_SOURCES`


COMPANIES = {
    "Google": Company("google|^gemini", ("Google", "Gemini")),
    "Microsoft": Company("^(?:bing|msnbot|adidxbot)", ("Bing", "Copilot")),
    "OpenAI": Company("^(?:gptbot|oai-|chatgpt)", ("ChatGPT",)),
    "Anthropic": Company("^(?:claude|anthropic)", ("Claude",)),
    "Perplexity": Company("^perplexity", ("Perplexity",)),
    "Meta": Company("^(?:meta-|facebookbot)", ("Facebook", "Instagram", "Threads")),
    "ByteDance": Company("^(?:bytespider|tiktok)", ("TikTok",)),
    "DuckDuckGo": Company("^duck", ("DuckDuckGo",)),
    "Yahoo": Company("slurp|^yahoo", ("Yahoo",)),
    "Yandex": Company("^yandex", ("Yandex",)),
    "Baidu": Company("^baidu", ("Baidu",)),
    "Brave": Company("^brave", ("Brave",)),
    "Kagi": Company("^kagi", ("Kagi",)),
    "Naver": Company("^(?:yeti|naver)", ("Naver",)),
    "Qwant": Company("^qwant", ("Qwant",)),
    "Seznam": Company("^seznam", ("Seznam",)),
    "Apple": Company("^applebot", ()),
    "Amazon": Company("^(?:amazonbot|amzn-)", ()),
}


class BlockEffect(NamedTuple):
    """Mean requests per logged day. Either is None if no such day is logged."""

    before: float | None
    after: float | None
    day_count: int  # of `after`

    @property
    def summary(self) -> str:
        if self.after is None:
            return "No logs since then"
        if self.after <= min(0.05 * (self.before or 0), MAX_STOPPED_REQUESTS):
            return "Stopped"
        return "Comes less" if self.after <= 0.7 * (self.before or 0) else "Still comes"


def unify_bot_names(rows: pl.DataFrame, totals: pl.DataFrame) -> pl.DataFrame:
    """Give each bot in `rows` the spelling and the category that it has in most of the requests of `totals`."""
    variants = totals.drop_nulls("bot").group_by("bot", "category").agg(pl.sum("requests"))
    variants = variants.sort(-c("requests"), "bot", "category").drop("requests")
    key = c("bot").cast(pl.String).str.to_lowercase()
    if not variants.select(key.is_duplicated().any()).item():
        return rows
    names = variants.with_columns(pl.first("bot", "category").over(key).name.prefix("main_"))
    rows = rows.join(names, on=["bot", "category"], how="left")
    return rows.with_columns(bot="main_bot", category=pl.coalesce("main_category", "category")).drop("^main_.*$")


def select_bot(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    """`name` is a bot's name in any letter case, or UNDECLARED."""
    if name == UNDECLARED:
        return rows.filter(category=UNDECLARED)
    is_match = map_distinct(rows["bot"], lambda names: (names.str.to_lowercase() == name.lower()).to_frame())
    return rows.filter(is_match.to_series())


def build_bot_table(totals: pl.DataFrame, urls: pl.DataFrame, pages: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    """Return a row per declared bot. `pages` has the `page` of each page that people viewed.

    `coverage` is the share that the bot received of the pages that people viewed or a search engine received.
    """
    urls = urls.select("bot", "category", "url", "kind", "method", "status").drop_nulls(["bot", "url"])
    fetched = _select_fetched_pages(urls, rules)
    site_keys = pl.concat([_compute_keys(pages["page"], rules), fetched.filter(_IS_SEARCH_ENGINE)["key"]]).unique()
    covered = fetched.filter(c("key").is_in(site_keys.implode())).group_by("bot").agg(pages=pl.n_unique("key"))
    rows = _summarize_clients(totals, ["bot", "category"]).drop_nulls("bot")
    rows = rows.join(urls.group_by("bot").agg(urls=pl.n_unique("url")), on="bot", how="left")
    rows = rows.join(covered, on="bot", how="left").with_columns(c("urls", "pages").fill_null(0))
    blockable = pl.Series(
        [can_block_in_robots(*row) for row in rows.select("bot", "category").rows()], dtype=pl.Boolean
    )
    rows = rows.with_columns(coverage=compute_share(c("pages"), len(site_keys)), blockable=blockable)
    return _sort_as_text(rows, "bot", "category")


def build_category_table(totals: pl.DataFrame) -> pl.DataFrame:
    """Return a row per category of bots, and one each for people and for staff. The rows sum to all requests."""
    return _sort_as_text(_summarize_clients(totals, ["category"]), "category")


def build_bot_url_table(urls: pl.DataFrame) -> pl.DataFrame:
    """Return a row per bot and URL. Undeclared bots are one bot, and a null `url` stands for the unlisted ones."""
    groups = urls.filter(IS_BOT).group_by("bot", "url")
    rows = groups.agg(pl.sum("requests", "bytes"), *count_statuses(), pl.max("last_seen"))
    return _sort_as_text(rows.with_columns(c("bot").fill_null(UNDECLARED)), "bot", "url")


def build_company_table(totals: pl.DataFrame, sources: pl.DataFrame) -> pl.DataFrame:
    """Compare the requests of each company's search and AI bots with the sessions that it sent.

    `sources` has the `source`, `sessions` and `visitors` of people. Both counts are null for a company whose
    referrers are not known. A bot of no listed company is its own.
    """
    name = c("bot").cast(pl.String)
    bots = totals.filter(c("category").is_in(_COMPANY_CATEGORIES)).group_by(name).agg(pl.sum("requests", "bytes"))
    matches = (
        pl.when(name.str.contains(f"(?i){company.bot_pattern}")).then(pl.lit(company_name))
        for company_name, company in COMPANIES.items()
    )
    groups = bots.sort(-c("requests"), "bot").group_by(company=pl.coalesce(*matches, name))
    taken = groups.agg(name.str.join(", ").alias("bots"), pl.sum("requests", "bytes"))
    pairs = [(source, company_name) for company_name, company in COMPANIES.items() for source in company.sources]
    sent = pl.DataFrame(pairs, ["source", "company"], orient="row")
    sent = sent.join(sources.select(c("source").cast(pl.String), "sessions", "visitors"), on="source", how="left")
    sent = (
        sent.sort("sessions", descending=True, nulls_last=True)
        .group_by("company")
        .agg(
            c("sessions", "visitors").cast(pl.Int64).sum(),
            sources=c("source").filter(c("sessions") > 0).unique(maintain_order=True).str.join(", "),
        )
    )
    rows = taken.join(sent, on="company", how="left")
    rows = rows.with_columns(requests_per_session=pl.when(c("sessions") > 0).then(c("requests") / c("sessions")))
    return _sort_as_text(rows, "company")


def build_uncrawled_page_table(
    urls: pl.DataFrame, pages: pl.DataFrame, search_landings: pl.Series, rules: Rules
) -> pl.DataFrame:
    """Return the `pages` that no search engine requested. It is empty if none requested any, which proves nothing.

    `search_landings` are the pages to which a search sent people, so that they were requested before the period.
    """
    crawled_urls = urls.filter(_IS_SEARCH_ENGINE)["url"].drop_nulls().unique()
    is_crawled = _compute_keys(pages["page"], rules).is_in(_compute_keys(crawled_urls, rules).implode())
    rows = pages.select("page", "views", "sessions", "entries")
    is_omitted = c("page").is_in(search_landings.implode()) | c("page").str.contains(_UNINDEXED_PATH)
    return rows.filter(~is_crawled, ~is_omitted) if len(crawled_urls) else rows.clear()


def can_block_in_robots(name: str, category: str) -> bool:
    return category not in _CATEGORIES_IGNORING_ROBOTS and bool(_ROBOTS_TOKEN.fullmatch(name))


def format_robots_lines(names: Iterable[str]) -> str:
    return "\n".join(f"User-agent: {name}\nDisallow: /\n" for name in names)


def measure_block_effect(totals: pl.DataFrame, name: str, since: date) -> BlockEffect:
    days = totals["day"].unique().sort()
    rows, periods = (
        select_bot(totals, name),
        (days.filter(days < since).tail(BASELINE_DAYS), days.filter(days >= since)),
    )
    before, after = (
        int(rows.filter(c("day").is_in(period.implode()))["requests"].sum()) / len(period) if len(period) else None
        for period in periods
    )
    return BlockEffect(before, after, len(periods[1]))


def _summarize_clients(totals: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """`trend` is the relative change in requests from the first half of the logged days to the second."""
    days = totals["day"].unique().sort()[1:-1]  # a log's first and last day are usually partial
    half_count = len(days) // 2
    early, late = (
        c("requests").filter(c("day").is_in(half.implode())).sum()
        for half in (days.head(half_count), days.tail(half_count))
    )
    return totals.group_by(keys).agg(
        pl.sum("requests", "bytes"),
        compute_share(pl.sum("requests"), int(totals["requests"].sum())).alias("request_share"),
        compute_share(pl.sum("bytes"), int(totals["bytes"].sum())).alias("byte_share"),
        *count_statuses(),
        trend=pl.when(early > 0, early + late >= MIN_TREND_REQUESTS).then(late / early - 1),
        last_seen=pl.max("last_seen"),
    )


def _select_fetched_pages(urls: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    rows = urls.filter(IS_SUCCESS, c("kind") == "page", c("method") == "GET").select("bot", "category", "url")
    return rows.with_columns(*map_distinct(rows["url"], lambda names: _compute_keys(names, rules).to_frame()))


def _compute_keys(names: pl.Series, rules: Rules) -> pl.Series:
    """Rollups have no hosts, so pages are compared by their normalized path, in lower case."""
    key = normalize_page(rules, strip_host(pl.first().cast(pl.String))).str.to_lowercase()
    return names.to_frame().select(key=key.cast(pl.Categorical)).to_series()


def _sort_as_text(rows: pl.DataFrame, *keys: str) -> pl.DataFrame:
    return rows.with_columns(c(keys).cast(pl.String)).sort(-c("requests"), *keys, nulls_last=True)
