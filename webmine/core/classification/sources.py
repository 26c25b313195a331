"""Attributing a session to a channel, source and campaign, by the referrer and `utm_` tags of its landing page."""

import re
from collections.abc import Sequence

import polars as pl

from webmine.core.base.frames import map_distinct
from webmine.core.classification.page_keys import decode_query_value

NOT_LOGGED = "not logged"
CHANNELS = ("direct", "search", "assistant", "social", "email", "campaign", "link", NOT_LOGGED)

# Patterns for the end of a host name, or for an Android app's id. The first match is used.
_ANY_COUNTRY = r"\.(?:com?\.)?[a-z]{2,3}"
KNOWN_SOURCES = {
    "email": {
        "Gmail": r"mail\.google\.com|com\.google\.android\.gm",
        "Outlook": r"outlook\.(?:live|office|office365)\.com",
        "Yahoo Mail": rf"mail\.yahoo{_ANY_COUNTRY}",
        "Yandex Mail": rf"mail\.yandex{_ANY_COUNTRY}|ru\.yandex\.mail",
        "Mail.ru": r"(?:e|touch)\.mail\.ru",
        "Proton Mail": r"mail\.proton\.me",
    },
    "assistant": {
        "ChatGPT": r"chatgpt\.com|chat\.openai\.com",
        "Claude": r"claude\.ai",
        "Copilot": r"copilot\.microsoft\.com",
        "Gemini": r"gemini\.google\.com",
        "Perplexity": r"perplexity\.ai",
    },
    "search": {
        "Google": rf"^(?:images\.|search\.|encrypted\.)?google{_ANY_COUNTRY}|android\.googlequicksearchbox",
        "Bing": r"bing\.com|search\.(?:live|msn)\.com",
        "DuckDuckGo": r"duckduckgo\.com",
        "Yahoo": rf"search\.yahoo{_ANY_COUNTRY}",
        "Yandex": rf"^(?:m\.|images\.)?(?:yandex{_ANY_COUNTRY}|ya\.ru)",
        "Baidu": r"^(?:m\.|image\.)?baidu\.com",
        "Brave": r"search\.brave\.com",
        "Ecosia": r"ecosia\.org",
        "Kagi": r"kagi\.com",
        "Naver": r"search\.naver\.com",
        "Qwant": r"qwant\.com",
        "Seznam": r"search\.seznam\.cz",
        "Startpage": r"startpage\.com",
    },
    "social": {
        "Facebook": r"facebook\.com|fb\.me|com\.facebook\.katana",
        "Instagram": r"instagram\.com",
        "X": r"t\.co|x\.com|twitter\.com",
        "LinkedIn": r"linkedin\.com|lnkd\.in|com\.linkedin\.android",
        "Reddit": r"reddit\.com|com\.reddit\.frontpage",
        "Hacker News": r"news\.ycombinator\.com",
        "YouTube": r"youtube\.com|youtu\.be",
        "Pinterest": rf"pinterest{_ANY_COUNTRY}",
        "TikTok": r"tiktok\.com",
        "Bluesky": r"bsky\.app",
        "Threads": r"threads\.(?:net|com)",
        "Telegram": r"t\.me|telegram\.org|org\.telegram\.messenger",
        "WhatsApp": r"whatsapp\.com",
        "VK": r"vk\.com",
    },
}

_CHANNEL_BY_SOURCE = {source: channel for channel, sources in KNOWN_SOURCES.items() for source in sources}
_HOST_SUFFIX = r"(?:^|\.)(?:{})$"
# Values of `utm_source` that are neither a known source's name nor its host.
_SOURCE_ALIASES = {"fb": "facebook", "ig": "instagram", "twitter": "x", "openai": "chatgpt", "hn": "hackernews"}


def is_known_source(host: pl.Expr) -> pl.Expr:
    return _match_host_suffix(
        host, "|".join(pattern for sources in KNOWN_SOURCES.values() for pattern in sources.values())
    )


def is_search_engine(host: pl.Expr) -> pl.Expr:
    return _match_host_suffix(host, "|".join(KNOWN_SOURCES["search"].values()))


def _match_host_suffix(host: pl.Expr, pattern: str) -> pl.Expr:
    return host.str.contains(_HOST_SUFFIX.format(pattern)).fill_null(False)


def classify_sources(landings: pl.DataFrame, own_hosts: Sequence[str]) -> pl.DataFrame:
    """Return `channel`, `source` and `campaign` from the `origin`, `has_referrer` and `query` of `landings`."""
    by_referrer = map_distinct(landings["origin"], lambda hosts: _classify_hosts(hosts, own_hosts))
    is_unknown = landings["has_referrer"].eq_missing(False)
    by_referrer = by_referrer.with_columns(channel=pl.when(is_unknown).then(pl.lit(NOT_LOGGED)).otherwise("channel"))
    by_tags = map_distinct(landings["query"], _classify_query_tags)
    # An unknown `utm_source` alone is a campaign, unless the referrer gives the channel.
    is_campaign = by_tags["source"].is_not_null() & by_referrer["channel"].is_in(["direct", NOT_LOGGED])
    return by_referrer.select(
        channel=pl.coalesce(by_tags["channel"], pl.when(is_campaign).then(pl.lit("campaign")), "channel"),
        source=pl.coalesce(by_tags["source"], "source"),
        campaign=by_tags["campaign"],
    )


def _classify_hosts(hosts: pl.Series, own_hosts: Sequence[str]) -> pl.DataFrame:
    hosts = hosts.set(hosts.is_in(own_hosts).fill_null(False), None)
    known_source = pl.lit(_identify_hosts(hosts))
    fallback = pl.when(hosts.is_null()).then(pl.lit("direct")).otherwise(pl.lit("link"))
    return pl.select(channel=_get_channel(known_source).fill_null(fallback), source=known_source.fill_null(hosts))


def _identify_tagged_sources(tags: pl.Series) -> pl.DataFrame:
    """Return `channel` and `source` for each `utm_source`. A known source is matched by its host or its name."""
    hosts = tags.str.to_lowercase().str.strip_prefix("www.")
    names = hosts.str.replace_all("[ _-]", "").replace(_SOURCE_ALIASES)
    sources_by_name = {source.lower().replace(" ", ""): source for source in _CHANNEL_BY_SOURCE}
    known_source = pl.coalesce(_identify_hosts(hosts), pl.lit(names).replace_strict(sources_by_name, default=None))
    is_email = hosts.str.contains("newsletter|mailchimp|(?:^|[^a-z])e?mail(?:ing)?(?:$|[^a-z])")
    channel = pl.coalesce(_get_channel(known_source), pl.when(is_email).then(pl.lit("email")))
    return pl.select(channel=channel, source=known_source.fill_null(tags))


def _identify_hosts(hosts: pl.Series) -> pl.Series:
    """Return the name of the known source that each of `hosts` belongs to, or null."""
    known_hosts = hosts.filter(pl.select(is_known_source(pl.lit(hosts))).to_series()).unique()
    names = pl.Series(list(map(_find_source, known_hosts)), dtype=pl.String)
    return hosts.replace_strict(known_hosts, names, default=None, return_dtype=pl.String)


def _find_source(host: str) -> str:
    """Polars caches fewer compiled patterns than there are sources, so `re` matches the few known hosts."""
    patterns = (item for sources in KNOWN_SOURCES.values() for item in sources.items())
    return next(name for name, pattern in patterns if re.search(_HOST_SUFFIX.format(pattern), host))


def _get_channel(source: pl.Expr) -> pl.Expr:
    return source.replace_strict(_CHANNEL_BY_SOURCE, default=None)


def _classify_query_tags(queries: pl.Series) -> pl.DataFrame:
    def extract_tag(name: str) -> pl.Expr:
        tag = decode_query_value(pl.first().str.extract(rf"(?i)(?:^|&)utm_{name}=([^&]+)"))
        return tag.str.strip_chars().replace("", None)

    sources = map_distinct(queries.to_frame().select(extract_tag("source")).to_series(), _identify_tagged_sources)
    has_ad_click_id = pl.first().str.contains(r"(?:^|&)(?:gclid|msclkid|gad_source)=")
    channel = (
        pl.when(extract_tag("medium").str.contains("(?i)mail|newsletter"))
        .then(pl.lit("email"))
        .when(extract_tag("medium").str.contains("(?i)^social"))
        .then(pl.lit("social"))
        .when(extract_tag("campaign").is_not_null() | extract_tag("medium").is_not_null() | has_ad_click_id)
        .then(pl.lit("campaign"))
        .otherwise(sources["channel"])
    )
    return queries.to_frame().select(channel=channel, source=sources["source"], campaign=extract_tag("campaign"))
