"""Parsing user agents: whether they declare a bot, and their device, browser family, version and release year."""

import numpy as np
import polars as pl

from webmine.core.classification.declared_bots import detect_declared_bots
from webmine.core.logs.hashing import hash_values

DEVICE = pl.Enum(["desktop", "phone", "tablet"])

# A CDN that fetches pages for its visitors sends its own agent.
_CDN = r"^(?:Amazon CloudFront|Azure Front Door|Fastly|BunnyCDN)$"
_NETSCAPE = r"^mozilla/[0-4]\.\d+ ?[^(]*\([^c]"
_BROWSER = f"(?i)gecko|webkit|msie|trident|opera|konqueror|lynx|links|w3m|dillo|netsurf|mosaic|{_NETSCAPE}"
FAMILY = pl.Enum(["Firefox", "Chrome", "Safari", "other"])

# For each browser: the pattern of its major version, and the year in which some of its versions were current.
# Years between are interpolated. Chrome's pattern also matches the browsers that are built on it.
_BROWSER_RELEASES = {
    "Chrome": (
        r"(?:Chrome|CriOS)/([0-9]{1,3})",
        {1: 2009.0, 10: 2011.2, 40: 2015.1, 80: 2020.1, 100: 2022.2, 120: 2023.9, 140: 2025.7, 150: 2026.5},
    ),
    "Firefox": (
        r"Firefox/([0-9]{1,3})",
        {1: 2005.0, 4: 2011.2, 30: 2014.4, 70: 2019.8, 100: 2022.3, 120: 2023.9, 140: 2025.5, 150: 2026.3},
    ),
    "Safari": (r"Version/([0-9]{1,2})\.[^;)]*Safari/", {3: 2008.5, 6: 2013.5, 18: 2025.7, 26: 2026.7}),
    "Internet Explorer": (r"MSIE ([0-9]{1,2})\.", {5: 2001.6, 6: 2006.8, 8: 2011.2, 10: 2013.8}),
}


def describe_agents(agents: pl.Series) -> pl.DataFrame:
    """Return `declared`, `odd`, `family`, `device` and `browser` for each of `agents`.

    `odd` is true if it is empty or resembles no browser's. `browser` is a hash that separates visitors at one address.
    """
    agent = pl.first()
    return agents.to_frame().select(
        declared=(pl.lit(detect_declared_bots(agents)) & ~agent.str.contains(_CDN)).fill_null(False),
        odd=~(agent.str.contains(_BROWSER) | agent.str.contains(_CDN)).fill_null(True),
        family=pl.coalesce(
            *(
                pl.when(agent.str.contains(f"{name}/", literal=True)).then(pl.lit(name, FAMILY))
                for name in FAMILY.categories[:-1]
            ),
            pl.lit("other", FAMILY),
        ),
        device=pl.when(agent.str.contains("iPad|Tablet|Kindle|Silk/"))
        .then(pl.lit("tablet", DEVICE))
        .when(agent.str.contains("Mobi|iPhone|Opera Mini|BlackBerry"))
        .then(pl.lit("phone", DEVICE))
        .when(agent.str.contains("Android"))
        .then(pl.lit("tablet", DEVICE))
        .when(agent.str.contains("Mozilla|Opera"))
        .then(pl.lit("desktop", DEVICE)),
        browser=hash_agents(agents),
    )


def hash_agents(agents: pl.Series) -> pl.Series:
    """Return a stable hash of each of `agents`; 0 if it is null or empty."""
    return hash_values(agents.to_list(), b"")


def describe_versions(agents: pl.Series) -> pl.DataFrame:
    """Return each agent's `product` and `version`, as in `Chrome 120`, and its `release_year`, if known."""
    versions, years = [], []
    for name, (pattern, release_years) in _BROWSER_RELEASES.items():
        majors = agents.str.extract(pattern)
        numbers = majors.cast(pl.Float64).to_numpy()
        versions.append(f"{name} " + majors)
        years.append(pl.Series(np.interp(numbers, [*release_years], [*release_years.values()], right=np.nan)))
    release_year = pl.coalesce(pl.when(v.is_not_null()).then(year) for v, year in zip(versions, years, strict=True))
    rows = pl.select(version=pl.coalesce(*versions, agents), release_year=release_year.fill_nan(None))
    rows = rows.with_columns(product=pl.col("version").str.replace(" [0-9]+$", ""))
    return rows.cast({"version": pl.Categorical, "product": pl.Categorical})
