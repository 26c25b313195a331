"""Generation of profile names, from the directory, the word or the pages that distinguish a profile."""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise
from urllib.parse import unquote

import polars as pl

from webmine.core.profiles.terms import EXTENSION_PATTERN, STOP_WORDS, extract_terms

NAMING_VERSION = 1  # increment it to replace the stored generated names at the next run
MAX_PAGES = 200  # the most distinctive pages, whose terms are considered
MIN_TERM_SHARE = 0.55  # of the total score of those pages
MAX_TOP_PAGE_SHARE = 0.85  # of a term's score; above it, the profile is about one page and is named after that
MIN_SECOND_PAGE_SHARE = 0.45  # of the top page's score, for a second page to be named
MIN_PHRASE_SHARE = 0.8  # of the top word's score, for two adjacent words to be named together
MAX_TITLE_LENGTH = 48
STOP_TOKEN_PATTERN = re.compile(r"|index|default|main", re.IGNORECASE)
WORD_PATTERN = re.compile(r"[^\W\d_]{2}")
ACRONYM_PATTERN = re.compile(r"\b([b-df-hj-np-tv-xz]{3,5}|api|faq)\b")  # mostly those with no vowel
SCRIPT_PATTERN = re.compile(r"\.(pl|cgi)(\?|$)|/cgi-bin/", re.IGNORECASE)
MIN_HEADLINE_WORDS = 4
# A short word may be an abbreviation, and one with a digit a code. As titles ("Elv", "Lc39a"), they mean nothing.
OPAQUE_TITLE_PATTERN = re.compile(r"[A-Za-z]{1,4}|[A-Za-z]+\d[A-Za-z\d]*")
COMMON_SHORT_WORDS = frozenset(
    """
    api app apps art blog book buy cars cart chat code data demo docs faq faqs food game help home info item jobs join
    labs law laws list live map maps menu news plan post sale shop tags team tips tour user wiki work
    """.split()  # noqa: SIM905
)


def generate_names(
    distinctive_pages: pl.DataFrame, route: Sequence[str], common_depth: int, top_landing_page: str | None = None
) -> list[str]:
    """Return the preferred name, then fallbacks for collisions.

    `distinctive_pages` has `page` and `score`, by descending score. The first `common_depth` tokens are ignored.
    `top_landing_page` is the site's most common landing page.
    """
    pages = distinctive_pages.head(MAX_PAGES)
    is_named = pl.col("score") >= MIN_SECOND_PAGE_SHARE * pl.max("score")
    named_pages = pages.filter(is_named)["page"].head(2).to_list() or route[:1]
    titles = list(dict.fromkeys(_format_page_title(page, common_depth) for page in named_pages))
    page_name = " and ".join(titles)
    if len(titles) == 1 or len(page_name) > MAX_TITLE_LENGTH:
        page_name = _format_page_name(named_pages[0], common_depth, top_landing_page)
    names = [*_list_term_names(pages, common_depth), page_name]
    if len(route) == 1:
        fallbacks = [f"{names[0]}, one page"]
    else:
        first_title, last_title = (_format_page_title(page, common_depth) for page in (route[0], route[-1]))
        fallbacks = [f"{names[0]}, from {first_title}", f"{names[0]}, to {last_title}"]
    return list(dict.fromkeys([*names, *fallbacks]))


def _list_term_names(pages: pl.DataFrame, common_depth: int) -> list[str]:
    """Return a name for each directory, deepest first, and then each word that most of `pages` share."""
    score = pl.col("score")
    terms = (
        extract_terms(pages["page"])
        .with_columns(score=pl.lit(pages["score"]).gather("page"))
        .group_by("term", "is_word")
        .agg(score.sum(), top_score=score.max(), page_count=pl.len())
        .filter(
            score >= MIN_TERM_SHARE * float(pages["score"].sum()), pl.col("top_score") <= MAX_TOP_PAGE_SHARE * score
        )
    )
    directories = terms.filter(is_word=False).sort(pl.col("term").str.len_chars(), "term", descending=True)["term"]
    names = []
    if directory := next((path for path in directories if set(_tokenize_path(path, common_depth)) - STOP_WORDS), None):
        tokens = _tokenize_path(directory, common_depth)
        # The first two levels name a section; deeper ones only resolve collisions.
        titles = _capitalize_words(tokens[:2]), _capitalize_words(tokens[-2:])
        names = [f"Visitors to {directory}/" if _is_opaque(title) else title for title in titles]
    top_page = pages["page"].head(1).str.join().item().lower()
    used_words = re.findall(r"\w+", " ".join([*directories, *re.findall(r"[^/?&]+", top_page)[:common_depth]]))
    word_terms = terms.filter("is_word", ~pl.col("term").is_in(used_words))
    words = word_terms.sort(score.round(6), "page_count", "term", descending=True)["term"].to_list()
    top_words = set(word_terms.filter(score >= MIN_PHRASE_SHARE * score.max())["term"])
    phrases = [pair for pair in pairwise(re.findall(r"[^\W_]+", top_page)) if len(set(pair) & top_words) == 2]
    subjects = [*phrases[:1], *((word,) for word in words)]
    return [*names, *(f"{_capitalize_words(subject)} readers" for subject in subjects[:3])]


def _format_page_name(page: str, common_depth: int, top_landing_page: str | None) -> str:
    """Return the name of a profile that is about `page` alone."""
    title = _format_page_title(page, common_depth)
    if title != page or "/" not in page:
        return f"Readers of “{title}”" if len(title.split()) >= MIN_HEADLINE_WORDS else title
    if page == top_landing_page:
        return f"Main landing page ({page})"
    return f"Users of {page}" if SCRIPT_PATTERN.search(page) else f"Visitors to {page}"


def _is_opaque(title: str) -> bool:
    return bool(OPAQUE_TITLE_PATTERN.fullmatch(title)) and title.lower() not in COMMON_SHORT_WORDS


def _capitalize_words(tokens: Sequence[str]) -> str:
    return " ".join(_format_title([token]) for token in tokens)


def _tokenize_path(page: str, common_depth: int) -> list[str]:
    tokens = re.findall(r"[^/?&]+", re.sub(EXTENSION_PATTERN, r"\2", page))[common_depth:]
    # Repeated tokens collapse, so that /apollo/apollo.html is equivalent to /apollo/.
    return [token for token, _ in groupby(tokens) if not STOP_TOKEN_PATTERN.fullmatch(token)]


def _format_page_title(page: str, common_depth: int) -> str:
    """Format the last token as words. A number or a stop word is uninformative, so the preceding word is included.

    If the title would be opaque, return `page` itself, unless it exceeds `MAX_TITLE_LENGTH` or is not a path.
    """
    tokens = _tokenize_path(page, common_depth)
    if not tokens:
        return "Home page"
    indices = [index for index, token in enumerate(tokens) if WORD_PATTERN.search(token) and token not in STOP_WORDS]
    if indices:
        title = _format_title([token for token in tokens[indices[-1] :] if token not in STOP_WORDS])
    else:
        title = _format_title(tokens if WORD_PATTERN.search(tokens[0]) else ["page", "/".join(tokens)])
    is_short_path = "/" in page and len(page) <= MAX_TITLE_LENGTH and page.isprintable()
    return page if is_short_path and (not indices or _is_opaque(title)) else title


def _format_title(tokens: list[str]) -> str:
    title = " ".join(re.split(r"[-_+=\s\x00-\x1f]+", unquote(" ".join(tokens)))).strip()
    title = ACRONYM_PATTERN.sub(lambda match: match[0].upper(), title)
    if len(title) > MAX_TITLE_LENGTH:
        title = title[:MAX_TITLE_LENGTH].rsplit(" ", 1)[0] + "…"
    return title[:1].upper() + title[1:]
