"""Bots that declare themselves in their agent: detecting them on import, and naming them on reading.

crawler-user-agents gives the categories. crawlerdetect has no categories, but covers many more tools.
"""

import json
import re
from enum import StrEnum
from functools import cache, lru_cache
from importlib.metadata import distribution
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from crawlerdetect.providers import crawlers, exclusions

from webmine.core.base.threads import cache_with_lock
from webmine.core.classification.agent_patterns import PatternSet, compile_pattern, parse_literal

MAX_NAME_LENGTH = 60
MAX_PARSED_LENGTH = 1000  # of an agent; it bounds the backtracking of `re` on a hostile one
PREFIX_LENGTH = 3  # by which the literals of the list are indexed
UNNAMED = "(unnamed)"


class Category(StrEnum):
    SEARCH_ENGINE = "search engine"
    AI_CRAWLER = "AI crawler"
    AI_ASSISTANT = "AI assistant"
    SEO_TOOL = "SEO tool"
    MONITOR = "monitor"
    LINK_PREVIEW = "link preview"
    SCANNER = "scanner"
    FEED_READER = "feed reader"
    LIBRARY = "library"
    OTHER = "other"


class Bot(NamedTuple):
    name: str
    category: Category


_CATEGORY_BY_TAG = {
    "search-engine": Category.SEARCH_ENGINE,
    "ai-crawler": Category.AI_CRAWLER,
    "seo": Category.SEO_TOOL,
    "monitoring": Category.MONITOR,
    "social-preview": Category.LINK_PREVIEW,
    "scanner": Category.SCANNER,
    "feed-reader": Category.FEED_READER,
    "http-library": Category.LIBRARY,
    "browser-automation": Category.LIBRARY,
}
# Frequent agents whose tags would mislead.
_CATEGORY_BY_NAME = {
    "WordPress": Category.LIBRARY,
    "Chrome Privacy Preserving Prefetch Proxy": Category.OTHER,
    "Amazonbot": Category.AI_CRAWLER,
    "ImagesiftBot": Category.AI_CRAWLER,
}
# The list tags a fetch on behalf of a user like a crawl for training, so the name tells them apart.
_AI_ASSISTANT = re.compile(
    r"(?i)-User$|^(?:PerplexityUser|Google-?Agent.*|.*NotebookLM|Gemini-Deep-Research|DuckAssistBot|meta-externalfetcher)$"
)
# For a bot that is not in the list: the first expression that matches its agent.
_CATEGORY_KEYWORDS = {
    Category.FEED_READER: re.compile(r"(?i)feed|rss|subscriber|podcast|SimplePie"),
    Category.MONITOR: re.compile(r"(?i)monitor|uptime|health-?check|pingdom|kube-probe"),
    Category.SCANNER: re.compile(r"(?i)scan|nmap|nuclei"),
    Category.LINK_PREVIEW: re.compile(r"(?i)preview|unfurl"),
    Category.SEO_TOOL: re.compile(r"(?i)\bseo|backlink"),
    Category.LIBRARY: re.compile(
        r"(?i)http[-_ ]?(?:client|request)|[a-z]http\b|requests\b|^(?:java|php|ruby|python|perl|lwp|dart|node|guzzle)"
    ),
}

# The conventions by which a bot that is in no list declares itself. Browsers follow none of them.
_CONTACT = r"https?://|www\.[a-z0-9-]+\.[a-z]|[a-z0-9]@[a-z0-9-]+\.[a-z]"
_SELF_DECLARATION = rf"{_CONTACT}|[Cc]ompatible; ?[A-Za-z][A-Za-z0-9_.!-]+(?:/v?[0-9]|\))|[A-Za-z]-(?:User|Agent)/"
# Parts of browsers' agents that a list or a convention would match. MSIE's add-ons append their own URLs.
_BROWSER_PARTS = "|".join(
    [
        r"(?i:compatible; ?(?:MSIE|Konqueror|Opera|iCab|OmniWeb|Dillo|NetFront|NetPositive|WebTV|UCBrowser|Polaris))",
        r"Android [0-9.]+; [^;()]+|Build/[^;() ]+",  # the device model and its firmware
        r"MetaIAB|Sogou(?:M|Search)[A-Za-z]*|Sonic/[0-9]|Viber/[0-9]|Fluid/[0-9]",
    ]
)
_OLD_BROWSER = r"^Mozilla/[45]\.0 \(compatible; MSIE [^()]*; Windows [^+]*$"

_TOKEN = re.compile(r"[A-Za-z0-9][\w.!-]*")
_ADDRESS = re.compile(r"(?:https?://|www\.|(?<![\w.-])[\w.-]+@)[^\s;)]*")
_HOST = re.compile(r"(?:https?://(?:www\.)?|www\.)([\w.-]+)")
_COMPATIBLE_NAME = re.compile(r"(?i)compatible; ?([a-z0-9][\w.! -]*?)(?: v?[0-9][\w.]*)? *(?:[/;,()+]|$)")
_BOT_WORD = re.compile(r"(?i)bot|crawl|spider|fetch|scan|scrap|headless|-user$|-agent$")
_PRODUCT_NAME = re.compile(r"(?i)(?<![\w./!+-])[a-z0-9][\w.!-]*(?: (?!v?[0-9]|Mozilla)[a-z][\w.!-]*){0,3}")
_VERSION_SUFFIX = re.compile(r"[-_ ]v?[0-9]+\.[0-9].*")
_BROWSER_PRODUCT = re.compile(
    r"(?i)(?:Mozilla|compatible|MSIE|Trident|Konqueror|Opera|Presto|AppleWebKit|KHTML|like|Gecko|Firefox|Chrome|Safari"
    r"|Version|Mobile|Windows|Win[0-9]+|WOW64|x64|X11|Linux|Ubuntu|Android|Macintosh|Intel|iPhone|iPad|CPU|User-Agent)"
    r"(?: |$)|(?:[a-z]{1,2}(?:-[a-z]{2})?|[0-9][0-9a-z._]?[0-9._]*)$"
)


class _Matchers(NamedTuple):
    candidates: PatternSet  # all patterns, in any letter case
    tagged: PatternSet  # of crawler-user-agents
    untagged: PatternSet  # of crawlerdetect
    untagged_exclusions: PatternSet


class _ListEntry(NamedTuple):
    position: int
    literal: str | None
    regex: re.Pattern[str] | None
    category: Category


def detect_declared_bots(agents: pl.Series) -> pl.Series:
    """Return whether each of `agents` declares a bot; false for null."""
    matchers = _compile_matchers()
    agents = agents.fill_null("").str.strip_chars()
    # One pass over all agents finds the few that need the exact tests, which cost several times as much.
    mask = matchers.candidates.match(agents)
    indices = mask.arg_true()
    candidates = agents[indices]
    remainders = candidates.str.replace_all(_BROWSER_PARTS, "")
    is_declared = (
        matchers.tagged.match(remainders)
        | matchers.untagged.match(matchers.untagged_exclusions.remove_matches(candidates))
        | (remainders.str.contains(_SELF_DECLARATION) & ~candidates.str.contains(_OLD_BROWSER))
    )
    return mask.scatter(indices, is_declared)


@lru_cache(maxsize=50_000)
def identify_bot(agent: str) -> Bot:
    """Return the name and the category of the bot that `agent` declares."""
    agent = agent[:MAX_PARSED_LENGTH]
    without_addresses = _ADDRESS.sub(";", agent)
    if match := _find_list_entry(without_addresses):
        matched_text, category = match
        name = _expand_to_token(without_addresses, matched_text)
    else:
        name = _parse_name(agent, without_addresses)
        match = _find_list_entry(agent)
        keyword_categories = (category for category, keywords in _CATEGORY_KEYWORDS.items() if keywords.search(agent))
        category = match[1] if match else next(keyword_categories, Category.OTHER)
    name = _VERSION_SUFFIX.sub("", name)[:MAX_NAME_LENGTH].strip(" .-") or UNNAMED
    return Bot(name, Category.AI_ASSISTANT if _AI_ASSISTANT.search(name) else _CATEGORY_BY_NAME.get(name, category))


@cache_with_lock
def _compile_matchers() -> _Matchers:
    tagged_patterns = [entry["pattern"] for entry in _read_tagged_entries()]
    return _Matchers(
        PatternSet.compile([*tagged_patterns, *crawlers.data, _SELF_DECLARATION], ignore_case=True),
        PatternSet.compile(tagged_patterns, ignore_case=False),
        PatternSet.compile(crawlers.data, ignore_case=True),
        PatternSet.compile(exclusions.data, ignore_case=True),
    )


@cache_with_lock
def _index_list_entries() -> dict[str, list[_ListEntry]]:
    """Return the entries by the first PREFIX_LENGTH characters of their literal, or by "" if they lack one."""
    entries: dict[str, list[_ListEntry]] = {"": []}
    for position, entry in enumerate(_read_tagged_entries()):
        literal = parse_literal(entry["pattern"])
        categories = (_CATEGORY_BY_TAG[tag] for tag in entry.get("tags", ()) if tag in _CATEGORY_BY_TAG)
        regex = None if literal else compile_pattern(entry["pattern"])
        prefix = literal[:PREFIX_LENGTH] if literal and len(literal) >= PREFIX_LENGTH else ""
        entries.setdefault(prefix, []).append(_ListEntry(position, literal, regex, next(categories, Category.OTHER)))
    return entries


def _find_list_entry(agent: str) -> tuple[str, Category] | None:
    """Return the leftmost match of the list, the longest on a tie: `TelegramBot (like TwitterBot)` is the first."""
    entries, matches = _index_list_entries(), []
    prefixes = {"", *(agent[start : start + PREFIX_LENGTH] for start in range(len(agent)))} & entries.keys()
    for _, literal, regex, category in sorted(chain.from_iterable(entries[prefix] for prefix in prefixes)):
        if literal and literal in agent:
            matches.append((literal, category))
        elif regex and (match := regex.search(agent)):
            matches.append((match[0], category))
    return min(matches, key=lambda match: (agent.index(match[0]), -len(match[0])), default=None)


def _expand_to_token(agent: str, matched_text: str) -> str:
    """Return the whole words of `agent` that `matched_text` overlaps, up to a version or a comment."""
    start = agent.index(matched_text)
    end = start + len(matched_text)
    tokens = [token for token in _TOKEN.finditer(agent) if token.end() > start and token.start() < end]
    return re.split(r"[/;(]", agent[tokens[0].start() : tokens[-1].end()])[0] if tokens else ""


def _parse_name(agent: str, without_addresses: str) -> str:
    """Return the name after `compatible;`, else a product with a word such as `bot`, the first product, or a host."""
    products = _PRODUCT_NAME.findall(without_addresses)
    names = chain(
        _COMPATIBLE_NAME.findall(without_addresses),
        filter(_BOT_WORD.search, products),
        products,
        _HOST.findall(agent),
    )
    return str(next((name for name in names if not _BROWSER_PRODUCT.match(name)), ""))


@cache
def _read_tagged_entries() -> list[dict[str, Any]]:
    """Importing the package would decode its JSON file in the locale's encoding, which fails unless that is UTF-8."""
    path = distribution("crawler-user-agents").locate_file("crawleruseragents/crawler-user-agents.json")
    entries: list[dict[str, Any]] = json.loads(Path(str(path)).read_bytes())
    return entries
