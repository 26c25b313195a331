"""The country of a request: a logged field, or the country to which its address is registered."""

import polars as pl
from iptocc import country_code

from webmine.core.logs.addresses import PROXY_ADDRESS

# XX is Cloudflare's code for an unknown country. EU and AP are regions in MaxMind's and the registries' data.
_NON_COUNTRY_CODES = ["XX", "ZZ", "EU", "AP"]


def normalize_countries(values: pl.Series) -> pl.DataFrame:
    """Return `country`: each of `values` as an ISO 3166-1 alpha-2 code, or null if it is none."""
    code = pl.first().str.to_uppercase()
    is_country = code.str.contains("^[A-Z]{2}$") & ~code.is_in(_NON_COUNTRY_CODES)
    return values.to_frame().select(country=pl.when(is_country).then(code).cast(pl.Categorical))


def look_up_countries(addresses: pl.Series) -> pl.Series:
    """Return the `country` of each of the normalized `addresses`. It is null for a proxy's address."""
    clients = addresses.to_frame().select(pl.when(~pl.first().str.contains(PROXY_ADDRESS)).then(pl.first()))
    codes = country_code(clients.to_series().fill_null("").to_list())
    return normalize_countries(pl.Series(codes, dtype=pl.String)).to_series()
