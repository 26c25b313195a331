"""The terms of a page: the words and the directories of its path."""

import polars as pl

from webmine.core.classification.wildcards import strip_host

EXTENSION_PATTERN = r"(?i)\.(s?html?|php\d?|aspx?|jsp|cfm|cgi|pl|txt|md)(\?|$)"
WORD_PATTERN = r"\p{L}[\p{L}\p{M}]{2,}"
MAX_DIRECTORY_DEPTH = 4
# Function words, and words that name a file's role or a route's verb. Other languages rely on the frequency weights.
STOP_WORDS = frozenset(
    """
    about after all and any are but can does for from has have how into its more most new not now off one our out over
    part than that the their this too use using via was what when where which who why will with you your
    das dem den der des die ein eine für mit und von aux dans les par pour sur une con del las los para por que una
    default htm html index main node page pages php show view www
    """.split()  # noqa: SIM905
)


def extract_terms(page_names: pl.Series) -> pl.DataFrame:
    """Return the distinct rows (`page`, `term`, `is_word`). `page` indexes `page_names`.

    A directory is a prefix such as `/docs/api`, and includes the page of that name. Prefixes without a word, such as
    the dates in a blog's URLs, are omitted.
    """
    path = pl.col("path")
    paths = pl.DataFrame({"path": page_names}).with_row_index("page")
    paths = paths.with_columns(path.str.replace(EXTENSION_PATTERN, "$2").str.to_lowercase())
    words = paths.select("page", term=strip_host(path).str.extract_all(WORD_PATTERN)).explode("term")
    frames = [words.filter(~pl.col("term").is_in(STOP_WORDS)).with_columns(is_word=True)]
    for depth in range(1, MAX_DIRECTORY_DEPTH + 1):
        prefixes = paths.select("page", term=path.str.extract(rf"^([^/]*(?:/[^/?]+){{{depth}}})"), is_word=False)
        frames.append(prefixes.filter(pl.col("term").str.contains(r"\p{L}")))
    return pl.concat(frames).unique(maintain_order=True)
