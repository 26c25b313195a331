"""Telling attempts to guess a password from the other posts to log-in forms."""

import polars as pl
from polars import col

from webmine.core.rollups.daily import IS_SUCCESS

MIN_ADDRESS_ATTEMPTS = 30  # on one day, by a client that looks like a browser
MIN_ACCEPTED_ADDRESS_ATTEMPTS = 200  # the same where the answers suggest success, as behind a proxy

REFUSED_COUNT = col("requests").filter(col("status") >= 400).sum().alias("refused")
ADDRESS_COUNT = col("address").drop_nulls().n_unique().alias("addresses")


def select_attempts(logins: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `Rollups.logins` that are attempts, with `url` as text and without repeated slashes.

    Posts to a form that the site does not have are only probes, and an API's accepted log-ins are its clients'.
    """
    posts = logins.filter(~col("status").is_in([404, 405, 410]))
    posts = posts.with_columns(col("url").cast(pl.String).str.replace_all("//+", "/"))
    url = col("url").fill_null("")
    is_api = url.str.contains("(?i)/(?:api|v[0-9]|oauth2?)/") & IS_SUCCESS
    may_be_accepted = is_api | col("status").is_between(300, 399)
    min_count = pl.when(may_be_accepted).then(MIN_ACCEPTED_ADDRESS_ATTEMPTS).otherwise(MIN_ADDRESS_ATTEMPTS)
    is_frequent = pl.sum("requests").over("day", "address") >= min_count
    return posts.filter((col("is_automated") & ~is_api) | (is_frequent & ~url.str.contains("xmlrpc")))


def build_attempt_table(logins: pl.DataFrame) -> pl.DataFrame:
    """Return a row per day and log-in URL that had attempts."""
    rows = select_attempts(logins).group_by("day", "url").agg(pl.sum("requests"), REFUSED_COUNT, ADDRESS_COUNT)
    return rows.sort("day", "url", nulls_last=True)
