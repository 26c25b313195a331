"""A page's key, which all spellings of its URL share, and matching pages against what a user typed."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import polars as pl

from webmine.core.classification.rules import Rules
from webmine.core.classification.wildcards import match_patterns
from webmine.core.logs.requests import ANCHOR, normalize_hosts

# Decoding these would change the meaning of a URL or make it hard to read.
_RESERVED_CHARACTERS = ' %/?#&="\\'
_RESERVED_QUERY_CHARACTERS = f"{_RESERVED_CHARACTERS}+"  # a plain + in a query is a space
_JOINERS = "\u200c\u200d"  # part of ordinary Persian and Indic spelling, though not printable
_ESCAPES = re.compile(r"(?:%[0-9A-Fa-f]{2})+")
_TRACKING_PARAMETER = re.compile(r"(?:utm|mtm|pk|mc)_\w+=|\w*clid=")
_TYPED_HOST = re.compile(r"https?://([^/?#]*)|([^/*?#]+)(?=/)", re.IGNORECASE)


@lru_cache(maxsize=4096)
def split_typed_url(text: str) -> tuple[str | None, str]:
    """Return the normalized host of `text` or None, and the decoded remainder without its anchor.

    `text` is a path, a page name with a host, a full URL, or a pattern for one of those.
    """
    host, path = None, text.strip()
    if match := _TYPED_HOST.match(path):
        host, path = normalize_hosts(pl.Series([match[1] or match[2] or ""]))[0], path[match.end() :]
        path = path if path.startswith("/") else f"/{path}"
    return host, _decode_url(re.sub(ANCHOR, "", path))


def match_spellings(rules: Rules, page: pl.Expr, paths: Sequence[str]) -> pl.Expr:
    """Return whether each `page` is one of `paths` in any spelling. Neither has a host, and `paths` may be patterns.

    A pattern is tested against the page as it is spelled, its key, and its key as a directory.
    """
    key, patterns = normalize_page(rules, page), [path for path in paths if "*" in path]
    literals = pl.Series([path for path in paths if "*" not in path], dtype=pl.String)
    is_match = pl.lit(False)
    if len(literals):
        is_match = key.is_in(pl.select(normalize_page(rules, pl.lit(literals))).to_series().implode())
    if patterns:
        is_match |= match_patterns(page, patterns) | match_patterns(key, patterns)
    if patterns and rules.merge_index:
        is_directory = page.str.contains(r"^[^?]*(?:/[^/.?]*|/index\.\w+)$") & (key != "/")
        is_match |= is_directory & match_patterns(key + "/", patterns)
    return is_match


def match_rule(rules: Rules, page: pl.Expr, path: pl.Expr, lines: Sequence[str]) -> pl.Expr:
    """Return whether one of a rule's `lines` is `page` in any spelling, or its `path` as it is spelled.

    Hosts and tracking parameters are ignored. Other parameters are not, or `/?preview=1` would match the home page.
    """
    if not lines:
        return pl.lit(False)
    paths = [_drop_tracking_parameters(split_typed_url(line)[1]) for line in lines]
    if rules.merge_case:
        page, path, paths = page.str.to_lowercase(), path.str.to_lowercase(), [text.lower() for text in paths]
    return match_spellings(rules, page, paths) | match_patterns(path, paths)


def _drop_tracking_parameters(url: str) -> str:
    path, _, query = url.partition("?")
    parameters = [parameter for parameter in query.split("&") if not _TRACKING_PARAMETER.match(parameter)]
    return url if len(parameters) == query.count("&") + 1 else "?".join(filter(None, [path, "&".join(parameters)]))


def normalize_page(rules: Rules, page: pl.Expr) -> pl.Expr:
    """Return the key that all URL variants of `page` share."""
    page = page.str.replace_all("//+", "/")
    if rules.merge_index:
        page = page.str.replace(r"/(?:index\.(?:html?|php))?(\?|$)", "${1}").str.replace(r"^(\?|$)", "/${1}")
    return page


def decode_urls(urls: pl.Series) -> pl.Series:
    """Decode the escapes in `urls`, except where that would change their meaning."""
    indices = urls.str.contains(r"[%\\]|[^!#-~]").arg_true()
    return urls.clone().scatter(indices, [_decode_url(url) for url in urls.gather(indices)]) if len(indices) else urls


def decode_query_value(value: pl.Expr) -> pl.Expr:
    """Decode the printable characters that `decode_urls` leaves encoded in a parameter's `value`."""
    escapes = {_escape_character(character): character for character in _RESERVED_QUERY_CHARACTERS}
    return value.str.replace_many(escapes | {"+": " "})


def _decode_url(url: str) -> str:
    url = re.sub(r"\\x(?=[0-9A-Fa-f]{2})", "%", url)
    if " " in url or '"' in url or not url.isprintable():
        url = "".join(c if c not in ' "' and _is_printable(c) else _escape_character(c) for c in url)
    path_length = len(url.partition("?")[0])
    url = _ESCAPES.sub(lambda escapes: _decode_escapes(escapes[0], is_query=escapes.start() > path_length), url)
    return unicodedata.normalize("NFC", url)


@lru_cache(maxsize=256)
def _decode_escapes(escapes: str, is_query: bool) -> str:
    reserved = _RESERVED_QUERY_CHARACTERS if is_query else _RESERVED_CHARACTERS
    text = bytes.fromhex(escapes.replace("%", "")).decode(errors="surrogateescape")
    return "".join(c if c not in reserved and _is_printable(c) else _escape_character(c) for c in text)


def _is_printable(character: str) -> bool:
    return character.isprintable() or character in _JOINERS


def _escape_character(character: str) -> str:
    return "".join(f"%{byte:02X}" for byte in character.encode(errors="surrogateescape"))
