"""The built-in formats, each with a sample line. No line matches two text formats."""

import re

import polars as pl

from webmine.core.base.outcomes import Reason
from webmine.core.logs.extra_fields import identify_quoted_fields
from webmine.core.logs.fields import build_skip_reason
from webmine.core.logs.formats.base import RegexFormat
from webmine.core.logs.formats.combined import CombinedFormat
from webmine.core.logs.formats.delimited import DelimitedFormat, build_w3c_format, postprocess_cloudfront
from webmine.core.logs.formats.json_lines import GOOGLE_CLOUD_SIGNATURE, VERCEL_SIGNATURE, GenericJsonFormat, JsonFormat

_AGENT = "Mozilla/5.0 (X11; Linux)"
_TIME = r"\[(?P<time>[^\]]+)\]"
_REQUEST = '"(?P<request>[^"]*)"'
_STATUS = "(?P<status>[-0-9]+)"
_SIZE = "(?P<size>[-0-9]+)"
_RAILS_CONTENT_TYPES = {"JSON": "application/json", "JS": "text/javascript", "XML": "text/xml", "CSV": "text/csv"}


def _skip_words(word_count: int) -> str:
    """Return a regular expression that matches `word_count` words, each followed by a space."""
    return f"(?:[^ ]+ ){{{word_count}}}"


def _strip_client_port(fields: pl.DataFrame) -> pl.DataFrame:
    """Remove the port from `client`, for servers that always append it, even to an unbracketed IPv6 address."""
    return fields.with_columns(pl.col("client").str.strip_chars_end("0123456789").str.strip_suffix(":"))


def _postprocess_haproxy(fields: pl.DataFrame) -> pl.DataFrame:
    """Identify the captured headers, which are separated by bars and ordered as configured.

    HAProxy truncates a line at 1,024 bytes. If that happens within the query, the path is still complete.
    """
    fields = fields.with_columns(pl.col("request").fill_null(pl.col("truncated").str.replace(" [HTP/.0-9]*$", "")))
    if fields["captured"].count():
        quoted = pl.lit(' "') + pl.col("captured").str.replace_all("|", '" "', literal=True) + '"'
        fields = fields.with_columns(**identify_quoted_fields(quoted))
    return _strip_client_port(fields)


def _mark_utc(fields: pl.DataFrame) -> pl.DataFrame:
    return fields.with_columns(utc=True)


def _postprocess_cloudflare(fields: pl.DataFrame) -> pl.DataFrame:
    """Only the source `eyeball` (1) is a visitor. Workers, Early Hints and purges are logged with others."""
    is_internal = ~pl.col("source").is_in(["eyeball", "1", "unknown", "0", ""]) | (pl.col("subrequest") == "true")
    return fields.with_columns(build_skip_reason(is_internal, Reason.SUBREQUEST), utc=True)


def _postprocess_google_cloud(fields: pl.DataFrame) -> pl.DataFrame:
    """Google's own entries omit the status 0, which means that no response was sent."""
    status = pl.col("status").fill_null(pl.when(pl.col("producer").is_not_null()).then(pl.lit("0")))
    return fields.with_columns(status, pl.col("duration_s").str.strip_suffix("s"))


def _postprocess_vercel(fields: pl.DataFrame) -> pl.DataFrame:
    """Each line that a function prints repeats its request. The status -1 marks a background revalidation."""
    is_repeat = (pl.col("request_id") != "") & ~pl.struct("request_id", "url").is_first_distinct()
    reasons = (
        build_skip_reason(pl.col("proxy_status") == "-1", Reason.SUBREQUEST),
        build_skip_reason(is_repeat, Reason.CONTINUATION),
    )
    return fields.with_columns(pl.coalesce(reasons), pl.col("status").replace("-1", "500"))


def _postprocess_rails(fields: pl.DataFrame) -> pl.DataFrame:
    """Give each `Started` line the status and the format from the later lines with the same process and tags."""
    is_start = pl.col("url").is_not_null()
    has_request_id = pl.col("tags").str.contains(r"\[[0-9a-f-]{32,36}\]")
    fields = fields.filter(
        pl.coalesce("pid", "url", "status", "unrouted", "format", "detail").is_not_null() | has_request_id
    )
    fields = fields.with_columns(request_number=is_start.cum_sum().over("pid", "tags").clip(lower_bound=1))
    status = pl.col("status").fill_null(pl.when(pl.col("unrouted").is_not_null()).then(pl.lit("404")))
    content_type = pl.col("format").replace_strict(_RAILS_CONTENT_TYPES, default=None)
    return fields.with_columns(
        build_skip_reason(~is_start, Reason.CONTINUATION),
        status=status.max().over("pid", "tags", "request_number"),
        duration_ms=pl.col("duration_ms").max().over("pid", "tags", "request_number"),
        content_type=content_type.max().over("pid", "tags", "request_number"),
    )


def _add_parquet_names(keys: dict[str, str]) -> dict[str, str]:
    """Add the spelling that CloudFront uses in Parquet, such as `cs_User_Agent` for `cs(User-Agent)`."""
    return {field: f"{names} {re.sub('[-(]', '_', names).replace(')', '')}" for field, names in keys.items()}


def _build_ga4_path(parameter: str) -> str:
    return f'$.event_params[?(@.key=="{parameter}")].value.string_value'


def _build_header_keys(request_prefix: str, response_prefix: str) -> dict[str, str]:
    """Return the JSON keys of the relevant headers by field, given the format's key prefixes."""
    headers = {
        "referrer": ["Referer"],
        "agent": ["User-Agent"],
        "forwarded": ["Cf-Connecting-Ip", "X-Forwarded-For", "X-Real-Ip"],
        "cookie": ["Cookie"],
        "country": ["Cf-Ipcountry", "Cloudfront-Viewer-Country"],
        "destination": ["Sec-Fetch-Dest"],
        "purpose": ["Sec-Purpose", "X-Sec-Purpose", "Purpose", "X-Moz"],
    }
    keys = {field: " ".join(request_prefix + name for name in names) for field, names in headers.items()}
    return keys | {"content_type": response_prefix + "Content-Type"}


def _build_headerless_format(fields: str, signature: str, sample: str) -> DelimitedFormat:
    log_format = build_w3c_format(fields, signature, sample)
    assert log_format is not None
    return log_format


COMBINED = CombinedFormat(
    "Common or combined",
    sample=f'192.0.2.7 - - [24/Oct/2026:23:30:17 +0000] "GET /docs HTTP/1.1" 200 512 "-" "{_AGENT}"',
)
NGINX_PROXY_MANAGER = RegexFormat(
    "Nginx Proxy Manager",
    rf"{_TIME} (?:[A-Z-]+ [-0-9]+(?:, [-0-9]+)* )?(?P<status>[0-9]{{3}}) - (?P<method>[^ ]+) [^ ]+ (?P<host>[^ ]+) "
    rf'"(?P<url>[^"]*)" \[Client (?P<client>[^\]]+)\] \[Length {_SIZE}\] [^"]*'
    '"(?P<agent>[^"]*)" "(?P<referrer>[^"]*)"(?: |$)',
    sample='[24/Oct/2026:23:30:17 +0000] - 200 200 - GET https example.org "/docs" [Client 192.0.2.7] [Length 512] '
    f'[Gzip -] [Sent-to 10.0.0.7] "{_AGENT}" "-"',
)
HAPROXY = RegexFormat(
    "HAProxy",
    rf"(?P<client>[^ ]+) {_TIME} {_skip_words(2)}(?:[-+0-9]+/){{4}}\+?(?P<duration_ms>[-0-9]+) {_STATUS} "
    rf"\+?{_SIZE} (?P<cookie>[^ ]+) {_skip_words(4)}(?:\{{(?P<captured>[^{{}}]*)\}} (?:\{{[^}}]*\}} )?)?"
    r'(?:"(?P<request>[^"]*)"(?: |$)|"(?P<truncated>[A-Z]+ [^" ?]+\?[^"]*)$)',
    sample="192.0.2.7:40017 [24/Oct/2026:23:30:17.000] www~ app/web1 0/0/1/4/5 200 512 - - ---- 3/3/0/0/0 0/0 "
    f'{{example.org|{_AGENT}}} "GET /docs HTTP/1.1"',
    postprocess=_postprocess_haproxy,
)
_ENVOY_END = (
    rf'[0-9]+ {_SIZE} (?P<duration_ms>[^ ]+) [^ ]+ "(?P<forwarded>[^"]*)" "(?P<agent>[^"]*)" "[^"]*" '
    r'"(?P<host>[^"]*)" "[^"]*"'
)
ENVOY = RegexFormat(
    "Envoy",
    rf"{_TIME} {_REQUEST} {_STATUS} [^ ]+ {_ENVOY_END}",
    sample=f'[2026-10-24T23:30:17.000Z] "GET /docs HTTP/1.1" 200 - 0 512 4 3 "192.0.2.7" "{_AGENT}" "cc21d9b0" '
    '"example.org" "10.0.2.1:80"',
)
ISTIO = RegexFormat(
    "Envoy (Istio)",
    rf'{_TIME} {_REQUEST} {_STATUS} {_skip_words(3)}"[^"]*" {_ENVOY_END} '
    r'(?:[^ "]+ ){3}(?P<client>[-0-9a-f.:\[\]]+) ',
    sample='[2026-10-24T23:30:17.000Z] "GET /docs HTTP/1.1" 200 - via_upstream - "-" 0 512 4 3 "-" '
    f'"{_AGENT}" "cc21d9b0" "example.org" "10.0.2.1:80" outbound|80||web 10.0.2.2:4 10.0.2.2:80 192.0.2.7:40017 - -',
)
_LOAD_BALANCER_FIELDS = (
    rf"[^ ]+ (?P<client>[^ ]+) [^ ]+ [-.0-9]+ (?P<duration_s>[-.0-9]+) [-.0-9]+ {_STATUS} [-0-9]+ [0-9]+ "
    rf'{_SIZE} {_REQUEST} "(?P<agent>[^"]*)" '
)
_LOAD_BALANCER_SAMPLE = (
    "2026-10-24T23:30:17.000000Z web 192.0.2.7:40017 10.0.0.1:80 0.000 0.002 0.000 200 200 90 512 "
    f'"GET https://example.org:443/docs HTTP/1.1" "{_AGENT}" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2'
)
ALB = RegexFormat(
    "AWS ALB",
    rf"[a-z0-9]+ (?P<time>[^ ]+) {_LOAD_BALANCER_FIELDS}",
    f"https {_LOAD_BALANCER_SAMPLE}",
    _strip_client_port,
)
ELB = RegexFormat(
    "AWS ELB", _LOAD_BALANCER_FIELDS, _LOAD_BALANCER_SAMPLE, _strip_client_port
)  # its leading time is removed as a wrapper's prefix
S3 = RegexFormat(
    "AWS S3",
    rf"{_skip_words(2)}{_TIME} (?P<client>[^ ]+) {_skip_words(2)}[A-Z]+\.[^ ]+ [^ ]+ {_REQUEST} {_STATUS} [^ ]+ "
    rf'{_SIZE} [^ ]+ (?P<duration_ms>[^ ]+) [^ ]+ "(?P<referrer>[^"]*)" "(?P<agent>[^"]*)"(?: |$)',
    sample="79a59df900b949e5 example.org [24/Oct/2026:23:30:17 +0000] 192.0.2.7 - 3E57427F3 WEBSITE.GET.OBJECT docs "
    f'"GET /docs HTTP/1.1" 200 - 512 512 7 6 "-" "{_AGENT}" -',
)
BUNNY = RegexFormat(
    "Bunny",
    rf"[A-Z_-]*\|{_STATUS}\|(?P<time>[0-9]{{13}})\|{_SIZE}\|[0-9]+\|(?P<client>[^|]+)\|(?P<referrer>[^|]*)\|"
    r"(?P<url>https?://[^|]+)\|[^|]*\|(?P<agent>[^|]*)\|[0-9a-f]{32}\|(?P<country>[A-Z-]*)(?:\||$)",
    sample=f"HIT|200|1792884617000|512|390|192.0.2.7|-|https://example.org/docs|WA|{_AGENT}|{'322b688b' * 4}|DE",
)
KINSTA = RegexFormat(
    "Kinsta",
    rf'(?P<host>[^ ]+) (?P<client>[^ ]+) {_TIME} (?P<method>[^ ]+) "(?P<url>[^"]*)" [^ ]+ {_STATUS} '
    rf'"(?P<referrer>[^"]*)" "(?P<agent>[^"]*)" [^"]*"[^"]*" {_skip_words(2)}{_SIZE} '
    "(?P<duration_s>[^ ]*)",
    sample=f'example.org 192.0.2.7 [24/Oct/2026:23:30:17 +0000] GET "/docs" HTTP/2.0 200 "-" "{_AGENT}" 192.0.2.7 '
    '"/index.php" - - 512 0.210 0.209',
)
HEROKU = RegexFormat(  # its time is in the prefix
    "Heroku router",
    r'(?:sock=[a-z]+ )?at=[a-z]+ (?:code=[^ ]+ desc="[^"]*" )?method=(?P<method>[^ ]+) path="(?P<url>[^"]*)" '
    r'host=(?P<host>[^ ]+) request_id=[^ ]* fwd="(?P<forwarded>[^"]*)" dyno=[^ ]* connect=[^ ]* '
    r"service=(?P<duration_ms>[0-9]*)[^ ]* status=(?P<status>[0-9]*) bytes=(?P<size>[0-9]*)(?: |$)",
    sample='2026-10-24T23:30:17.000000+00:00 heroku[router]: at=info method=GET path="/docs" host=example.org '
    'request_id=8601b555 fwd="192.0.2.7" dyno=web.1 connect=1ms service=18ms status=200 bytes=512 protocol=https',
)
RAILS = RegexFormat(
    "Rails",
    r"(?:[DIWEFA], \[[^ ]+ #(?P<pid>[0-9]+)\] +[A-Z]+ -- [^:]*: ?)? *(?P<tags>(?:\[[^\]]*\] ?)*) *(?:"
    r'Started (?P<method>[A-Z]+) "(?P<url>[^"]*)" for (?P<client>[^ ]+) at (?P<time>[-0-9]+ [:0-9]+ [-+0-9A-Z]+)'
    r"|Completed (?P<status>[0-9]{3}) (?:[A-Za-z ]*in (?P<duration_ms>[0-9]+)ms)?"
    r"|(?P<unrouted>ActionController::RoutingError)"
    r"|Processing by [^ ]+ as (?P<format>[^ ]*)"
    r"|(?P<detail>Parameters: |Render(?:ed|ing) |Redirected to |Filter chain |↳ |[A-Z][A-Za-z: ]+ \([.0-9]+ms\)))?",
    sample='[8601b555] Started GET "/docs" for 192.0.2.7 at 2026-10-24 23:30:17 +0000',
    postprocess=_postprocess_rails,
    marker='Started [A-Z]+ "/',
)

# A W3C log is parsed by its #Fields line. These two formats parse fragments that lack it.
IIS = _build_headerless_format(
    "date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) sc-status "
    "sc-substatus sc-win32-status time-taken",
    signature=rf"^[0-9-]{{10}} [0-9:]{{8}} [^ ]+ [A-Z]+ {_skip_words(2)}[0-9]+ {_skip_words(4)}"
    r"[0-9]{3}(?: [0-9]+){3} ?$",
    sample="2026-10-24 23:30:17 10.0.0.5 GET /docs - 443 - 192.0.2.7 Mozilla/5.0+(X11;+Linux) - 200 0 0 15",
)
CLOUDFRONT = _build_headerless_format(
    "date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) cs(User-Agent) "
    "cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes time-taken "
    "x-forwarded-for ssl-protocol ssl-cipher x-edge-response-result-type cs-protocol-version fle-status "
    "fle-encrypted-fields c-port time-to-first-byte x-edge-detailed-result-type sc-content-type sc-content-len "
    "sc-range-start sc-range-end",
    signature=r"^[0-9-]{10}\t[0-9:]{8}\t[A-Z]{3}[^\t]*\t[0-9]+\t[^\t]+\t[A-Z]+\t[^\t]+\.cloudfront\.net\t",
    sample="2026-10-24\t23:30:17\tFRA56-P1\t512\t192.0.2.7\tGET\td111.cloudfront.net\t/docs\t200\t-\t"
    "Mozilla/5.0%20(X11;%20Linux)\t-\t-\tHit\tid0==\texample.org\thttps" + "\t-" * 16,
)

CADDY = JsonFormat(
    "Caddy",
    signature='"resp_headers"|"handled request"',
    keys={"time": "ts", "client": "request.client_ip request.remote_ip request.remote_addr", "user": "user_id"}
    | {"method": "request.method", "host": "request.host", "url": "request.uri", "status": "status", "size": "size"}
    | {"duration_s": "duration"}
    | _build_header_keys("request.headers.", "resp_headers."),
    sample='{"ts":1792884617.0,"msg":"handled request","request":{"client_ip":"192.0.2.7","method":"GET",'
    f'"host":"example.org","uri":"/docs","headers":{{"User-Agent":["{_AGENT}"]}}}},"size":512,"status":200}}',
    omits_empty=("referrer", "agent"),
    postprocess=_mark_utc,
)
TRAEFIK = JsonFormat(
    "Traefik",
    signature='"RequestPath"',
    keys={"time": "StartUTC StartLocal time", "client": "ClientHost ClientAddr", "user": "ClientUsername"}
    | {"method": "RequestMethod", "host": "RequestHost", "url": "RequestPath"}
    | {"status": "DownstreamStatus OriginStatus", "size": "DownstreamContentSize", "duration_ns": "Duration"}
    | _build_header_keys("request_", "downstream_"),
    sample='{"ClientHost":"192.0.2.7","DownstreamStatus":200,"RequestHost":"example.org","RequestMethod":"GET",'
    f'"RequestPath":"/docs","StartUTC":"2026-10-24T23:30:17Z","request_User-Agent":"{_AGENT}"}}',
)
CLOUDFLARE = JsonFormat(
    "Cloudflare",
    signature='"ClientRequest(?:URI|Path)"',
    keys={"time": "EdgeStartTimestamp EdgeEndTimestamp", "client": "ClientIP", "method": "ClientRequestMethod"}
    | {"host": "ClientRequestHost", "url": "ClientRequestURI ClientRequestPath"}
    | {"status": "EdgeResponseStatus OriginResponseStatus", "size": "EdgeResponseBytes"}
    | {"referrer": "ClientRequestReferer", "agent": "ClientRequestUserAgent", "content_type": "EdgeResponseContentType"}
    | {"destination": "RequestHeaders.sec-fetch-dest", "purpose": "RequestHeaders.sec-purpose RequestHeaders.purpose"}
    | {"source": "ClientRequestSource", "subrequest": "WorkerSubrequest", "country": "ClientCountry"}
    | {"duration_ms": "EdgeTimeToFirstByteMs"},
    sample='{"ClientIP":"192.0.2.7","ClientRequestHost":"example.org","ClientRequestURI":"/docs",'
    f'"ClientRequestUserAgent":"{_AGENT}","EdgeResponseStatus":200,"EdgeStartTimestamp":1792884617000000000}}',
    postprocess=_postprocess_cloudflare,
)
GOOGLE_CLOUD = JsonFormat(
    "Google Cloud",
    signature=GOOGLE_CLOUD_SIGNATURE,
    keys={"time": "timestamp", "client": "httpRequest.remoteIp", "method": "httpRequest.requestMethod"}
    | {"url": "httpRequest.requestUrl", "status": "httpRequest.status", "size": "httpRequest.responseSize"}
    | {"referrer": "httpRequest.referer", "agent": "httpRequest.userAgent", "duration_s": "httpRequest.latency"}
    | {"producer": "jsonPayload.statusDetails jsonPayload.proxyStatus resource.labels.forwarding_rule_name"},
    sample='{"httpRequest":{"requestMethod":"GET","requestUrl":"https://example.org/docs","status":200,'
    f'"userAgent":"{_AGENT}","remoteIp":"192.0.2.7"}},"timestamp":"2026-10-24T23:30:17Z"}}',
    omits_empty=("referrer", "agent"),
    postprocess=_postprocess_google_cloud,
)
VERCEL = JsonFormat(
    "Vercel",
    signature=VERCEL_SIGNATURE,
    keys={"time": "proxy.timestamp timestamp", "client": "proxy.clientIp", "method": "proxy.method"}
    | {"host": "proxy.host", "url": "proxy.path", "status": "proxy.statusCode statusCode"}
    | {"size": "proxy.responseByteSize", "referrer": "proxy.referer", "agent": "proxy.userAgent"}
    | {"request_id": "requestId", "proxy_status": "proxy.statusCode"},
    sample='{"deploymentId":"dpl_1","requestId":"643af4e3","proxy":{"timestamp":1792884617000,"method":"GET",'
    f'"host":"example.org","path":"/docs","userAgent":["{_AGENT}"],"statusCode":200,"clientIp":"192.0.2.7"}}}}',
    omits_empty=("referrer", "agent"),
    postprocess=_postprocess_vercel,
)
GA4 = JsonFormat(
    "Google Analytics 4",
    signature=r'"event_params": ?\[',
    keys={"time": "event_timestamp", "event": "event_name", "visitor": "user_pseudo_id", "account": "user_id"}
    | {"url": _build_ga4_path("page_location"), "referrer": _build_ga4_path("page_referrer")},
    sample='{"event_timestamp":"1792884617000000","event_name":"page_view","user_pseudo_id":"1000.1791870000",'
    '"event_params":[{"key":"page_location","value":{"string_value":"https://example.org/docs"}}]}',
    omits_empty=("referrer",),
)
CLOUDFRONT_JSON = JsonFormat(
    "CloudFront (JSON)",
    # The fields are configurable, so any field that only CloudFront writes identifies the format.
    signature=r'"x[-_]edge[-_]location"|"cs[(_]Host\)?": ?"[^"]*\.cloudfront\.net"'
    r'|"cs[(_]User[-_]Agent\)?": ?"[^" ]*%20'
    r'|"cs-uri-stem".*"(?:x-edge-[a-z-]+|x-host-header|timestamp\(ms\))"'
    r'|"(?:x-edge-[a-z-]+|x-host-header|timestamp\(ms\))".*"cs-uri-stem"',
    keys=_add_parquet_names(
        {"date": "date", "time": "time timestamp(ms) timestamp", "client": "c-ip", "forwarded": "x-forwarded-for"}
        | {"method": "cs-method", "host": "x-host-header", "url": "cs-uri-stem", "query": "cs-uri-query"}
        | {"status": "sc-status", "size": "sc-bytes", "referrer": "cs(Referer)", "agent": "cs(User-Agent)"}
        | {
            "cookie": "cs(Cookie)",
            "content_type": "sc-content-type",
            "country": "c-country",
            "duration_s": "time-taken",
        }
    ),
    sample='{"date":"2026-10-24","time":"23:30:17","x-edge-location":"FRA56-P1","c-ip":"192.0.2.7",'
    '"cs-uri-stem":"/docs","sc-status":"200","cs(User-Agent)":"Mozilla/5.0%20(X11;%20Linux)"}',
    postprocess=postprocess_cloudfront,
)
_JSON_VENDORS = (CADDY, TRAEFIK, CLOUDFLARE, GOOGLE_CLOUD, VERCEL, GA4, CLOUDFRONT_JSON)
GENERIC_JSON = GenericJsonFormat(
    "JSON",
    # Caddy's other loggers and Vercel's functions quote the request that they are about.
    exclude_pattern=rf'"logger": ?"http\.|{VERCEL_SIGNATURE}',
    sample='{"time_iso8601":"2026-10-24T23:30:17+00:00","remote_addr":"192.0.2.7","request":"GET /docs HTTP/1.1",'
    f'"status":"200","http_user_agent":"{_AGENT}"}}',
)

_TEXT_VENDORS = (NGINX_PROXY_MANAGER, HAPROXY, ENVOY, ISTIO, ALB, ELB, S3, BUNNY, KINSTA, HEROKU, IIS, CLOUDFRONT)
TEXT_FORMATS = (*_TEXT_VENDORS, COMBINED, RAILS)  # Rails is last: it accepts any line with its logger's prefix
JSON_FORMATS = (*_JSON_VENDORS, GENERIC_JSON)  # the generic format is last: it accepts what the others reject
