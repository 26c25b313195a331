"""The stored form of requests, with hashed identifiers and redacted URLs, and the detection of duplicates."""

from collections.abc import Callable, Sequence
from functools import partial

import polars as pl

from webmine.core.base.frames import map_distinct
from webmine.core.base.threads import call_in_threads
from webmine.core.logs import addresses, hashing, redaction
from webmine.core.logs.addresses import normalize_addresses
from webmine.core.logs.constants import EMPTY_VALUES, REDACTED
from webmine.core.logs.countries import look_up_countries, normalize_countries
from webmine.core.logs.extra_fields import HINT_DTYPE
from webmine.core.logs.fields import resolve_fields

REQUEST_SCHEMA = pl.Schema(
    {
        "file": pl.UInt32(),  # the id of the first file that contained it
        "time": pl.Datetime("us", "UTC"),
        "local": pl.Boolean(),  # the log has no time zone, so `time` is wall-clock time
        "address": pl.UInt64(),
        "person": pl.UInt64(),  # the hash of a table's visitor column
        "user": pl.UInt64(),
        "cookie": pl.UInt64(),
        "method": pl.Categorical(),
        "host": pl.Categorical(),
        "url": pl.Categorical(),  # path and query, redacted but otherwise as logged
        "status": pl.Int16(),
        "size": pl.Int64(),
        "referrer": pl.Categorical(),  # null if the format has none, empty if the client sent none
        "agent": pl.Categorical(),  # likewise
        "hint": HINT_DTYPE,  # the request type according to the logged headers
        "caseless": pl.Boolean(),  # the server ignores the letter case of paths
        "barred": pl.Boolean(),  # the client is in an excluded range
        "country": pl.Categorical(),  # an ISO 3166-1 alpha-2 code
        "duration": pl.Float32(),  # the response time in milliseconds
    }
)
IDENTITY_COLUMNS = [name for name in REQUEST_SCHEMA if name not in ("file", "barred", "hint", "country", "duration")]
_SAMPLE_COLUMNS = ("method", "url", "status", "referrer", "agent")
ABSOLUTE_URL = r"(?i)^https?://([^/?#]*)"
ANCHOR = r"#(?:!?$|[^/!].*|![^/].*)"  # a fragment, unless it is a client-side route such as `#/docs` or `#!/docs`


def prepare_for_storage(parsed: pl.DataFrame, key: bytes, ranges: Sequence[str] = ()) -> pl.DataFrame:
    """Convert `parsed`, rows from `fields.cast_fields`, to REQUEST_SCHEMA.

    `key` is the site's hash key, and `ranges` are its excluded addresses and CIDR blocks.
    """
    parsed = resolve_fields(parsed)
    converters: list[tuple[str, str, Callable[[pl.Series], pl.DataFrame]]] = [
        ("person", "visitor", partial(_hash_identifiers, key)),
        ("user", "user", partial(_hash_identifiers, key)),
        ("cookie", "cookie", partial(_hash_identifiers, key)),
        ("referrer", "referrer", partial(_normalize_referrers, key)),
        ("agent", "agent", _normalize_agents),
    ]
    converters = [(name, field, convert) for name, field, convert in converters if field in parsed]
    target, clients, *frames = call_in_threads(
        partial(map_distinct, parsed["url"], partial(_normalize_targets, key)),
        partial(map_distinct, parsed["client"], partial(_hash_clients, key, ranges)),
        *(partial(map_distinct, parsed[field], convert) for _, field, convert in converters),
    )
    host = target["host"]
    if "host" in parsed:
        host = map_distinct(parsed["host"], _build_host_column)["host"].fill_null(host)
    columns = [*clients, target["url"], host]
    columns += [frame.to_series().alias(name) for (name, _, _), frame in zip(converters, frames, strict=True)]
    caseless = pl.col("caseless").fill_null(False) if "caseless" in parsed else False
    requests = parsed.with_columns(*columns, caseless=caseless)
    if "country" in parsed:
        logged_countries = map_distinct(parsed["country"], normalize_countries)["country"]
        requests = requests.with_columns(logged_countries.fill_null(requests["country"]))
    if ranges and "visitor" in parsed:  # a table's visitor column may hold addresses
        is_excluded = map_distinct(parsed["visitor"], partial(_hash_clients, key, ranges))["barred"]
        requests = requests.with_columns(pl.col("barred") | is_excluded)
    return conform_to_schema(requests)


def redact_stored_requests(requests: pl.DataFrame, key: bytes) -> pl.DataFrame:
    """Return `requests` that an earlier release stored, as `prepare_for_storage` would return them now."""
    return requests.with_columns(
        url=map_distinct(requests["url"], partial(_normalize_targets, key))["url"],
        referrer=map_distinct(requests["referrer"], partial(_normalize_referrers, key)).to_series(),
        agent=map_distinct(requests["agent"], _normalize_agents).to_series(),
    )


def conform_to_schema(requests: pl.DataFrame) -> pl.DataFrame:
    """Select the columns of REQUEST_SCHEMA from `requests`, with nulls for missing ones."""
    return requests.select(
        pl.col(name) if name in requests else pl.lit(None, dtype).alias(name) for name, dtype in REQUEST_SCHEMA.items()
    )


def _hash_clients(key: bytes, ranges: Sequence[str], clients: pl.Series) -> pl.DataFrame:
    def hash_and_match(client_addresses: pl.Series) -> pl.DataFrame:
        return pl.DataFrame(
            {
                "address": hashing.hash_addresses(client_addresses, key),
                "barred": addresses.match_ranges(client_addresses, ranges),
                "country": look_up_countries(client_addresses),
            }
        )

    normalized = normalize_addresses(clients)
    # Clients that were logged with their ports are mostly distinct until then.
    return hash_and_match(clients) if normalized.equals(clients) else map_distinct(normalized, hash_and_match)


def _hash_identifiers(key: bytes, values: pl.Series) -> pl.DataFrame:
    return (
        hashing.hash_values(values.replace(EMPTY_VALUES, None).str.normalize("NFC").to_list(), key)
        .replace(0, None)
        .to_frame()
    )


def _normalize_targets(key: bytes, urls: pl.Series) -> pl.DataFrame:
    url = pl.first().str.replace(ABSOLUTE_URL, "").str.replace(rf"(?i){ANCHOR}|;jsessionid=[^?/]*", "")
    redacted = redaction.redact_urls(urls.to_frame().select(url).to_series(), key)
    targets = redacted.str.replace(r"^(\?|$)", "/${1}").to_frame("url")
    return targets.cast(pl.Categorical).hstack(_build_host_column(urls.str.extract(ABSOLUTE_URL)))


def _build_host_column(hosts: pl.Series) -> pl.DataFrame:
    return normalize_hosts(hosts).cast(pl.Categorical).to_frame("host")


def normalize_hosts(hosts: pl.Series) -> pl.Series:
    """Return `hosts` in lower case without user, port or `www.`; null for a placeholder."""
    names = hosts.str.to_lowercase().str.replace(r"^.*@", "").str.replace_all(r"^www\.|\.?:\d+$|\.$", "")
    return names.replace([*EMPTY_VALUES, "_"], None)


def _normalize_referrers(key: bytes, referrers: pl.Series) -> pl.DataFrame:
    referrers = referrers.str.replace(rf"^(?:-$|{addresses.ADDRESS_WITH_PORT}(?:,.*)?$)", "").str.replace(ANCHOR, "")
    return redaction.redact_referrers(referrers, key).cast(pl.Categorical).to_frame()


def _normalize_agents(agents: pl.Series) -> pl.DataFrame:
    return redaction.redact_agents(agents.replace("-", "")).cast(pl.Categorical).to_frame()


def format_sample_lines(requests: pl.DataFrame) -> list[str]:
    """Format stored `requests` like log lines, for display as samples."""
    line = pl.format(
        '{} [{}] "{} {}" {} "{}" "{}"',
        pl.lit(REDACTED),
        pl.col("time").dt.to_string("%Y-%m-%d %H:%M:%S"),
        *(pl.col(name).cast(pl.String).replace("", None).fill_null("-").str.slice(0, 200) for name in _SAMPLE_COLUMNS),
    )
    return requests.select(line).to_series().to_list()


def match_duplicates(stored: pl.DataFrame, incoming: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    """Return a mask of the `stored` requests that recur in `incoming`, and a mask of the `incoming` ones that are new.

    A request's identity is its IDENTITY_COLUMNS and its occurrence number among equal requests in its file. Two files
    therefore share as many equal requests as the one with fewer has. Equal `stored` requests must be in descending
    order of the number of imports that contain them, which is the order of their occurrence numbers.
    """
    is_repeated = stored["time"].is_in(incoming["time"].implode())  # only these need to be hashed
    candidates, incoming = _compute_identities(stored.filter(is_repeated)), _compute_identities(incoming, "file")
    incoming = incoming.with_columns(is_first=pl.col("identity").is_first_distinct())
    is_repeated.scatter(is_repeated.arg_true(), candidates["identity"].is_in(incoming["identity"].implode()))
    return is_repeated, incoming["is_first"] & ~incoming["identity"].is_in(candidates["identity"].implode())


def _compute_identities(requests: pl.DataFrame, *group_columns: str) -> pl.DataFrame:
    fields = requests.select(*group_columns, fields=requests.select(IDENTITY_COLUMNS).hash_rows())
    duplicates = fields.with_row_index().filter(pl.col("fields").is_duplicated())
    occurrence_numbers = pl.zeros(len(fields), pl.UInt32, eager=True).scatter(
        duplicates["index"],
        duplicates.select(pl.int_range(pl.len(), dtype=pl.UInt32).over("fields", *group_columns)).to_series(),
    )
    return fields.select(identity=pl.struct("fields", number=occurrence_numbers).hash())
