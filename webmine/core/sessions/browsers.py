"""The browser and the operating system that a user agent names, according to ua-parser."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

import polars as pl

from webmine.core.base.threads import cache_with_lock

if TYPE_CHECKING:
    from ua_parser import Parser

BROWSER_COLUMNS = pl.Schema({"browser": pl.Categorical(), "system": pl.Categorical()})
# The device and the system have columns of their own, so `Chrome Mobile iOS` is Chrome.
_PLATFORM_WORDS = re.compile(r"^Mobile | (?:Mobile|iOS)\b")
_BROWSER_NAMES = {"IE": "Internet Explorer", "Android": "Android Browser", "Safari UI/WKWebView": "iOS WebView"}
_SYSTEM_NAMES = {"Mac OS X": "macOS", "Chrome OS": "ChromeOS"} | dict.fromkeys(
    ("Ubuntu", "Kubuntu", "Debian", "Fedora", "Red Hat", "CentOS", "SUSE", "openSUSE", "Linux Mint", "Gentoo"), "Linux"
)


def identify_browsers(agents: pl.Series) -> pl.DataFrame:
    """Return BROWSER_COLUMNS for each of the distinct `agents`, with null for an unknown name."""
    names = [_parse_agent(agent) if agent else (None, None) for agent in agents]
    return pl.DataFrame(names, BROWSER_COLUMNS, orient="row")


@lru_cache(maxsize=20_000)  # an import meets the same agents in every batch of days
def _parse_agent(agent: str) -> tuple[str | None, str | None]:
    browser, system = _load_parser().parse_user_agent(agent), _load_parser().parse_os(agent)
    browser_name = _PLATFORM_WORDS.sub("", browser.family) if browser else ""
    system_name = system.family if system else ""
    return _BROWSER_NAMES.get(browser_name, browser_name) or None, _SYSTEM_NAMES.get(system_name, system_name) or None


@cache_with_lock
def _load_parser() -> Parser:
    """Omit the device patterns, which take longest to compile."""
    import ua_parser

    browser_matchers, system_matchers, _ = ua_parser.load_lazy_builtins()
    return ua_parser.Parser.from_matchers((browser_matchers, system_matchers, []))
