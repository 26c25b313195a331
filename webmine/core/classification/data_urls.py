"""URLs that stand for a page: frameworks' data requests, and the beacons of the optional view script."""

import polars as pl

# Group 1 of each pattern is the path of the page, and is empty for the root.
DATA_URL_PATTERNS = {
    "Next.js App Router": r"^([^?]*?)(?:/index\.txt|/__next\.[^/?]*\.txt|\.txt)?\?(?:.*&)?_rsc(?:[=&]|$)",
    "Next.js Pages Router": r"/_next/data/[^/]+(/[^?]*?)??(?:/index)?\.json(?:\?|$)",
    "SvelteKit": r"^([^?]*?)/?__data\.json(?:\?|$)",
    "Nuxt": r"^([^?]*)/_payload\.js(?:on)?(?:\?|$)",
    "Gatsby": r"/page-data(/[^?]*?)??(?:/index)?/page-data\.json(?:\?|$)",
    "React Router": r"^([^?]*?)(?:/_root|/_)?\.data(?:\?|$)",
    "Remix": r"^([^?]*)\?(?:.*&)?_data=(?:root|routes)",
    "Qwik City": r"^([^?]*)/q-data\.json(?:\?|$)",
}
# Every pattern above contains one of these, which spares most URLs the patterns.
_DATA_URL_MARKERS = ["_rsc", "data", "_payload"]

BEACON_PREFIX = "/_webmine/view"
_BEACON_PARAMETERS = r"[?&]webmine_(?:from|back)=[^&]*"


def resolve_page_urls(urls: pl.Series) -> pl.DataFrame:
    """Return, for each of `urls`, the `url` of the page that it stands for (else itself), and how it does so.

    `is_data` marks a framework's data request and `is_beacon` a beacon. A beacon also reports `beacon_source`,
    the external host that referred the visitor, and `beacon_return`, which is true after a history traversal.
    """
    url = pl.first()
    candidate = pl.when(url.str.contains_any(_DATA_URL_MARKERS)).then(url)
    data_path = pl.coalesce(
        pl.when(candidate.str.contains(pattern)).then(candidate.str.extract(pattern).fill_null(""))
        for pattern in DATA_URL_PATTERNS.values()
    )
    rows = urls.to_frame().with_columns(
        data_path=data_path.replace("", "/"),
        beacon=pl.when(url.str.starts_with(f"{BEACON_PREFIX}/")).then(url.str.strip_prefix(BEACON_PREFIX)),
    )
    beacon, data_path = pl.col("beacon"), pl.col("data_path")
    # The Pages Router repeats a dynamic route's parameters in the query, which the page's own URL does not have.
    query = (
        pl.when(data_path.is_not_null(), ~url.str.contains("/_next/data/", literal=True))
        .then(url.str.extract(r"\?.*", 0))
        .fill_null("")
    )
    return rows.select(
        url=pl.coalesce(beacon.str.replace_all(_BEACON_PARAMETERS, ""), data_path + query, url),
        is_data=data_path.is_not_null() & beacon.is_null(),
        is_beacon=beacon.is_not_null(),
        beacon_source=beacon.str.extract(r"[?&]webmine_from=([^&%]+)"),
        beacon_return=beacon.str.contains("[?&]webmine_back=1").fill_null(False),
    )
