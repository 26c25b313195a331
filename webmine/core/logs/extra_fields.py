"""Interpreting the fields that servers add to the standard ones: logged headers, and unnamed fields by their shape."""

import polars as pl

from webmine.core.logs.addresses import (
    ADDRESS_WITH_PORT,
    DOMAIN,
    IP_ADDRESS,
    IPV4,
    PROXY_ADDRESS,
    resolve_client_lists,
    select_clients,
)

# Unhashed values, which include addresses, must not share categories with stored columns.
RAW_CATEGORICAL = pl.Categorical(pl.Categories("logged"))
PRODUCT_TOKEN = r"[A-Za-z][A-Za-z0-9 _-]*/v?[0-9]"  # the start of a user agent

_WEB_PORT = "(?::(?:80|443|8080|8443))"
# A client's port has five digits or is not logged. An upstream server's port has fewer.
_CLIENT = rf"(?:{IP_ADDRESS}|(?:{IPV4}|\[{IP_ADDRESS}\]):[0-9]{{5}})"
_FORWARDED_LABEL = r'(?i:xff|fwd|forwarded(?:[_-]?for)?|real[_-]?ip|connecting[_-]?ip|client[_-]?ip)[=:] ?"?'
_NOT_A_SITE = r"\.(?:php|html?|js|css|sock|svc|local|internal|log|cgi)$"

# nginx's $request_time: labelled, or the first number with three decimals. A bare integer could be anything.
_LABELLED_SECONDS = r'[ "](?:rt|request_time|req_time)[=:] ?"?([0-9]+\.[0-9]+)'
_BARE_SECONDS = r' "?([0-9]+\.[0-9]{3})(?:$|[ "])'
_MAX_MILLISECONDS = 24 * 3600 * 1000  # a larger number is a timestamp

HINT_DTYPE = pl.Enum(["page", "asset", "download", "prefetch"])
HINT_FIELDS = ("purpose", "destination", "content_type")

# Longest-lived first. Cookies that change with every request, as Laravel's and Rails' do, identify no visitor.
_VISITOR_COOKIES = r"_ga|_pk_id[._][0-9a-f._]+|ajs_anonymous_id|_shopify_y|_ym_uid|_fbp|hubspotutk|Apache"
_SESSION_COOKIES = r"PHPSESSID|JSESSIONID|ASP\.NET_SessionId|sessionid|connect\.sid|OCSESSID|CFID|S?SESS[0-9a-f]{32}"

# The destination `empty` is left to the content type, because client-side navigation fetches pages with it.
_ASSET_DESTINATIONS = (
    r"^(?:audio|embed|font|image|json|manifest|object|report|script|style|track|video|xslt)$|iframe|work(?:er|let)$"
)
_ASSET_TYPES = (
    r"^(?:image|font|audio|video)/|^[^;]*(?:css|script|json|xml|wasm|font|event-stream|mpegurl|protobuf|grpc|vtt)"
)
_DOWNLOAD_TYPES = r"^[^;]*(?:pdf|zip|x-tar|x-7z|octet-stream|msword|ms-excel|officedocument|opendocument|csv|android)"


def infer_hint(purpose: pl.Expr, destination: pl.Expr, content_type: pl.Expr) -> pl.Expr:
    """Infer the request type from (Sec-)Purpose, Sec-Fetch-Dest and the response's Content-Type; null if unknown."""
    media_type = content_type.str.to_lowercase()
    conditions = [
        (purpose.str.contains("(?i)prefetch|prerender|preview"), "prefetch"),
        (destination.str.contains(_ASSET_DESTINATIONS), "asset"),
        (media_type.str.contains(r"^(?:text/html|application/xhtml)"), "page"),
        (media_type.str.contains(_DOWNLOAD_TYPES), "download"),
        (media_type.str.contains(_ASSET_TYPES), "asset"),
        (destination == "document", "page"),
    ]
    return pl.coalesce(pl.when(condition).then(pl.lit(name, HINT_DTYPE)) for condition, name in conditions)


def extract_visitor_cookie(cookies: pl.Expr) -> pl.Expr:
    """Return the longest-lived well-known cookie in each Cookie header of `cookies`, or null."""
    cookie = pl.coalesce(
        cookies.str.extract(rf'(?:^|[ ;"+]|%20)((?:{names})=[^ ;"]+)') for names in (_VISITOR_COOKIES, _SESSION_COOKIES)
    )
    return cookie.str.replace(r"^(_pk_id[^=]*=[^.]*).*", "${1}")  # the rest of Matomo's value changes with each visit


def parse_duration(text: pl.Expr, unit_milliseconds: float) -> pl.Expr:
    """Return the column `duration` in milliseconds. It is null for a placeholder, such as `-` or `-1`."""
    milliseconds = text.cast(pl.Float64, strict=False) * unit_milliseconds
    return pl.when(milliseconds.is_between(0, _MAX_MILLISECONDS)).then(milliseconds).cast(pl.Float32).alias("duration")


def parse_client_prefix(prefixes: pl.Series) -> pl.DataFrame:
    """Return `client`, `host` and `user` from `prefixes`, the text before the time in common log lines."""
    simple_clients = prefixes.str.extract(r"^([^ ,]+) - -$")
    if simple_clients.count() == prefixes.count():
        return simple_clients.cast(RAW_CATEGORICAL).to_frame("client")
    prefix = pl.first().str.replace_all(r"unknown, ?|[()]", "").str.replace_all(", ", ",", literal=True)
    prefix = prefix.str.replace(rf"^{IPV4}{_WEB_PORT} ({ADDRESS_WITH_PORT}[ ,])", "${1}")  # a virtual host's address
    parts = prefixes.to_frame().select(
        words=prefix.str.split(" "),
        leading_words=prefix.str.replace(r" - .*| [^ ]*$", "").str.split(" "),
        client_name=prefix.str.extract(r"([^ ]+) - "),
        user=pl.coalesce(prefix.str.extract(r"^.* - (.*)$"), prefix.str.extract(r" .* ([^ ]+)$")),
    )
    is_address, is_proxy = (
        pl.element().str.contains(pattern) for pattern in (rf"^{ADDRESS_WITH_PORT}(?:,|$)", PROXY_ADDRESS)
    )
    words = pl.col("words").list
    client = pl.coalesce(
        words.filter(is_address & ~is_proxy).list.first(),
        words.filter(is_address).list.first(),
        "client_name",
        words.first(),
    )
    host = pl.col("leading_words").list.filter(pl.element().str.contains(rf"^{DOMAIN}(?::[0-9]+)?$")).list.first()
    fields = parts.select("user", client=client, host=pl.when(host != client).then(host))
    return fields.with_columns(resolve_client_lists(fields["client"])).cast(RAW_CATEGORICAL)


def parse_extra_fields(extras: pl.Series) -> pl.DataFrame:
    """Return `forwarded`, `bare_address`, `host`, `cookie`, `content_type` and `duration` from the unnamed `extras`.

    `bare_address` is an unquoted, unlabelled address. It is the client only if the logged client is a proxy.
    """
    text = pl.first()
    unknown, list_item = "(?:unknown, ?)?", '(?:, ?[^ ,"]+)'
    lists = extras.to_frame().select(
        explicit=pl.coalesce(
            text.str.extract(rf'{_FORWARDED_LABEL}{unknown}({_CLIENT}{list_item}*)(?:$|[ ,"])'),
            text.str.extract(rf'^ "{unknown}({IP_ADDRESS}{list_item}*)[,"]'),  # as nginx logs it
        ),
        unnamed=pl.coalesce(
            text.str.extract(rf' "{unknown}({_CLIENT}{list_item}*)[,"]'),
            text.str.extract(rf' \[?{unknown}({_CLIENT}(?:, ?[^ ,"\]]*)+)'),
        ),
    )
    explicit, unnamed = (pl.lit(select_clients(column)) for column in lists)
    host_name = text.str.extract(rf'(?:[ "]|(?:host|server_name|sn)=)({DOMAIN}){_WEB_PORT}?(?:$|[ "])')
    fields = extras.to_frame().select(
        forwarded=pl.coalesce(explicit, _nullify_matches(unnamed, PROXY_ADDRESS)),
        bare_address=_nullify_matches(text.str.extract(rf" [\[(]?({_CLIENT})(?:$|[ \])])"), PROXY_ADDRESS),
        host=_nullify_matches(host_name, _NOT_A_SITE),
        cookie=extract_visitor_cookie(text),
        content_type=text.str.extract(r'[ "]((?:text|image|application|font|audio|video)/[a-z0-9.+-]+)(?:$|[ ";])'),
    )
    duration = pl.coalesce(
        parse_duration(text.str.extract(_LABELLED_SECONDS), 1000),
        parse_duration(text.str.extract(r" ([0-9]+)ms(?:$| )"), 1),
        parse_duration(text.str.extract(_BARE_SECONDS), 1000),
    )
    return fields.cast(RAW_CATEGORICAL).hstack(extras.to_frame().select(duration))


def identify_quoted_fields(quoted: pl.Expr) -> dict[str, pl.Expr]:
    """Return expressions for `agent`, `referrer` and `extras` from `quoted`, a text of quoted fields in any order."""
    product = f'"{PRODUCT_TOKEN}[^"]*"'
    text = quoted.str.replace_all(r'"HTTP/[0-9.]+"', "")
    agent = pl.coalesce(text.str.extract('"Mozilla/[^"]*"', 0), text.str.extract(product, 0))
    url = r'"[a-z][a-z-]*://[^"]*"'
    return {
        "agent": agent.str.strip_chars('"'),
        "referrer": text.str.extract(url, 0).str.strip_chars('"'),
        "extras": text.str.replace_all(f" (?:{product}|{url})", ""),
    }


def _nullify_matches(text: pl.Expr, pattern: str) -> pl.Expr:
    return pl.when(~text.str.contains(pattern)).then(text)
