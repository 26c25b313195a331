"""The aliases of each field, as used in JSON keys, table headers, W3C directives and server variables."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

import polars as pl

from webmine.core.base.outcomes import Reason
from webmine.core.logs.constants import EMPTY_VALUES
from webmine.core.logs.fields import build_skip_reason

# Each field's aliases as `normalize_name` returns them, in order of preference.
_ALIASES = {
    "time": "timeiso8601 timelocal timestamp datetime eventtimestamp eventtime starttime requesttimestamp time msec "
    "ts timestampms timeutc timestamputc datetimeutc unixtime epoch createdat created occurredat viewedat visitedat "
    "visittime accesstime servertime logtime eventdatetime timegenerated dateandtime when dt "
    "zeitstempel zeitpunkt zeit uhrzeit horodatage heure fechahora hora",
    "date": "date eventdate logdate day datum fecha",
    "visitor": "visitorid visitor idvisitor anonymousid distinctid userpseudoid fullvisitorid besucher visiteur",
    "account": "userid clientid customerid deviceid cookieid personid memberid uid customer person "
    "sessionid session visitid visit",
    "user": "remoteuser csusername authuser username user useremail email benutzer nutzer utilisateur usuario",
    "client": "clientip remoteaddr remoteip cip clientaddr clientaddress remoteaddress clientipaddress ipaddress "
    "ipaddr ip sourceip srcip sourceaddress userip visitorip remotehost clienthost downstreamremoteaddress "
    "remote client addr",
    "forwarded": "httpcfconnectingip cfconnectingip httptrueclientip trueclientip httpxforwardedfor xforwardedfor "
    "csxforwardedfor forwardedfor xff httpxrealip xrealip realip proxyaddxforwardedfor proxyprotocoladdr originalip",
    "request": "request requestline httprequest",
    "method": "requestmethod httpmethod csmethod method verb",
    "url": "requesturi requesturl originalurl urloriginal urlfull csuri pageurl pagelocation fullurl url uri "
    "csuristem requestpath pagepath urlpath uripath pathname path documenturi page pagename href resource "
    "seite pagina xenvoyoriginpath xenvoyoriginalpath",
    "query": "csuriquery querystring urlquery requestquery query args",
    "host": "xhostheader httphost cshost requesthost vhost virtualhost urldomain authority host servername domain "
    "hostname",
    "status": "statuscode responsestatus httpstatus httpstatuscode responsecode scstatus status code response",
    "size": "bodybytessent bytessent scbytes responsesize responsebytes bytes size",
    "duration_s": "requesttime timetaken responsetimeseconds latencyseconds",
    "duration_ms": "requesttimems responsetimems durationms latencyms timetakenms",
    "duration_us": "requesttimeus responsetimeus durationus latencyus",
    "referrer": "httpreferer httpreferrer csreferer csreferrer referer referrer pagereferrer referrerurl refererurl",
    "agent": "httpuseragent csuseragent useragent useragentoriginal requestuseragent agent ua",
    "country": "httpcfipcountry cfipcountry httpcloudfrontviewercountry cloudfrontviewercountry ccountry clientcountry "
    "geoipcountrycode geoip2countrycode geoip2datacountrycode countryisocode countrycode country",
    "cookie": "httpcookie cscookie cookie cookies",
    "content_type": "senthttpcontenttype upstreamhttpcontenttype sccontenttype responsecontenttype contenttype "
    "mimetype",
    "destination": "httpsecfetchdest cssecfetchdest secfetchdest",
    "purpose": "httpsecpurpose cssecpurpose secpurpose httpxsecpurpose xsecpurpose httppurpose cspurpose purpose "
    "httpxmoz xmoz",
    "event": "eventname event eventtype hittype",
    "record_type": "type actiontype",
    "level": "level loglevel severity levelname",
}
_FIELD_BY_ALIAS = {name: (field, rank) for field, names in _ALIASES.items() for rank, name in enumerate(names.split())}
VISITOR_FIELDS, TIME_FIELDS, PAGE_FIELDS = (
    {"visitor", "account", "user", "client", "forwarded", "host"},
    {"time", "date"},
    {"request", "url"},
)

# What databases, spreadsheets and analytics tools export in place of a missing value.
_PLACEHOLDER = (
    r"(?i)^(?:[(<\[]?(?:null|nil|none|nan|#?n/a|<na>|not set|not provided|undefined|unknown|anonymous|guest)[)>\]]?"
    r"|\\N|(?-i:NA)|0(?:\.0)?|-1|0{8}-[0-]{27})$"
)
_PAGE_VIEW_EVENTS = (
    r"(?i)page[ _-]?(?:view|load|visit)|^(?:viewed|loaded) .*page$"
    r"|^(?:|-|1|page|view|visit|hit|request|action|navigat(?:e|ion)|\$?screen(?:[ _]?view)?)$"
)
# A column named `type` may mean anything, so only the record types of Segment and Matomo count.
_OTHER_RECORD_TYPES = r"(?i)^(?:track|identify|group|alias|event|outlink|goal|click|scroll)$"


def normalize_name(name: str) -> str:
    """Return `name` in lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", name.casefold()))


def find_field(name: str) -> tuple[str, int] | None:
    """Return the field that `name` is an alias of and the alias's rank (0 is preferred), or None."""
    base_name = re.sub(r"\s+[(\[].*", "", name)  # as in "Time (UTC)"
    return _FIELD_BY_ALIAS.get(normalize_name(name)) or _FIELD_BY_ALIAS.get(normalize_name(base_name))


def group_by_field[Source](matches: Mapping[Source, tuple[str, int] | None]) -> dict[str, list[Source]]:
    """Return each field's sources in rank order, given `matches` from each source to its `find_field` result."""
    fields: dict[str, list[Source]] = {}
    known_matches = [(source, match) for source, match in matches.items() if match]
    for source, (field, _) in sorted(known_matches, key=lambda item: item[1][1]):
        fields.setdefault(field, []).append(source)
    return fields


def list_missing_fields(fields: Collection[str]) -> list[str]:
    """Return those of "visitor", "time" and "page" that `fields` do not provide."""
    requirements = {"visitor": VISITOR_FIELDS, "time": TIME_FIELDS, "page": PAGE_FIELDS}
    return [label for label, alternatives in requirements.items() if alternatives.isdisjoint(fields)]


def gather_fields(
    values: pl.DataFrame, sources: Mapping[str, Sequence[str]], nullable_fields: Sequence[str] = ()
) -> pl.DataFrame:
    """Return `row` and a column per field, from the columns of `values` that `sources` lists for that field.

    In `nullable_fields`, a placeholder such as `NULL` is an empty value.
    """
    if nullable_columns := {column for field in nullable_fields for column in sources.get(field, ())}:
        values = values.with_columns(pl.col(nullable_columns).str.replace(_PLACEHOLDER, ""))
    fields = values.select("row", *(_coalesce_non_empty(columns).alias(field) for field, columns in sources.items()))
    column = {field: pl.col(field) if field in sources else pl.lit(None, pl.String) for field in _ALIASES}
    derived_columns = {}
    if "date" in sources:
        is_clock = column["time"].str.contains(r"^[0-9]{1,2}:")
        timestamp = pl.coalesce(column["time"], column["date"])
        derived_columns["time"] = pl.when(is_clock).then(column["date"] + " " + column["time"]).otherwise(timestamp)
    if "query" in sources and "url" in sources:
        has_separate_query = ~column["query"].is_in(EMPTY_VALUES) & ~column["url"].str.contains("?", literal=True)
        with_query = column["url"] + "?" + column["query"].str.strip_prefix("?")
        derived_columns["url"] = pl.when(has_separate_query).then(with_query).otherwise(column["url"])
    if "url" in sources and fields["url"].str.contains("#", literal=True).any():
        # A client-side route is part of the path: `/?a=1#/docs?b=2` becomes `/#/docs?a=1&b=2`.
        url = derived_columns.get("url", column["url"]).str.replace(r"\?([^#]*)(#!?/[^?#]*)\?", "${2}?${1}&")
        derived_columns["url"] = url.str.replace(r"(\?[^#]*)(#!?/[^?#]*)", "${2}${1}")
    if "event" in sources or "record_type" in sources:
        derived_columns["skip_reason"] = build_skip_reason(_is_other_event(column), Reason.EVENT)
    if "client" not in sources or fields["client"].has_nulls() or "account" in sources:
        derived_columns |= _derive_visitor_fields(column)
    return fields.with_columns(**derived_columns).drop("date", "query", "account", strict=False)


def _is_other_event(column: Mapping[str, pl.Expr]) -> pl.Expr:
    """Whether a row is an analytics event other than a page view. A row with HTTP fields is a request regardless."""
    is_other = ~column["event"].str.contains(_PAGE_VIEW_EVENTS) | column["record_type"].str.contains(
        _OTHER_RECORD_TYPES
    )
    return is_other & pl.coalesce(column["status"], column["method"], column["request"]).is_null()


def _derive_visitor_fields(column: Mapping[str, pl.Expr]) -> dict[str, pl.Expr]:
    """Identify visitors by id or user name in rows without a client. In the oldest logs, `host` is the client."""
    lacks_client = column["client"].is_null() & column["forwarded"].is_null()
    visitor_id = pl.coalesce(column["visitor"], column["account"])
    host_is_client = lacks_client & visitor_id.is_null() & (column["user"].is_null() | column["status"].is_not_null())
    host_is_client &= column["host"].is_not_null()
    return {
        "client": pl.when(host_is_client).then(column["host"]).otherwise(column["client"]),
        "host": pl.when(~host_is_client).then(column["host"]),
        "visitor": pl.when(lacks_client & ~host_is_client)
        .then(visitor_id.fill_null(column["user"]))
        .otherwise(column["visitor"]),
        "user": pl.coalesce(column["account"], column["user"]),
    }


def _coalesce_non_empty(columns: Sequence[str]) -> pl.Expr:
    if len(columns) == 1:
        return pl.col(columns[0])
    return pl.coalesce(*(pl.when(~pl.col(name).is_in(EMPTY_VALUES)).then(name) for name in columns), *columns)
