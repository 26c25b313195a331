"""Behaviour that is specific to one vendor's format."""

import json

import pytest

from tests.logs.helpers import build_expected_rows, hash_address
from tests.logs.log_writers import (
    dump_json,
    format_cloudflare,
    format_combined,
    format_google_cloud,
    format_haproxy,
    format_vercel,
    generate_hits,
)

HITS = list(generate_hits(10))


def add_keys(line, **keys):
    return dump_json(json.loads(line) | keys)


@pytest.mark.parametrize(
    ("key", "visitor", "internal"),
    [
        ("WorkerSubrequest", False, True),
        ("ClientRequestSource", "eyeball", "edgeWorkerFetch"),
        ("ClientRequestSource", "eyeball", "earlyHintsCache"),
    ],
)
def test_cloudflare_subrequests_are_skipped(log_reader, key, visitor, internal):
    result = log_reader(
        [add_keys(format_cloudflare(hit), **{key: value}) for hit in HITS for value in (visitor, internal)]
    )
    assert (result.get_rows(), result.line_counts.by_reason) == (build_expected_rows(HITS), {"SUBREQUEST": len(HITS)})


def test_google_cloud_request_may_have_a_text_payload(log_reader):
    assert log_reader(
        [add_keys(format_google_cloud(hit), textPayload="No instance.") for hit in HITS]
    ).get_rows() == build_expected_rows(HITS)


def test_google_cloud_disconnect_has_no_response(log_reader):
    entry = json.loads(format_google_cloud(HITS[0]))
    del entry["httpRequest"]["status"]
    entry["jsonPayload"] = {"statusDetails": "client_disconnected_before_any_response"}
    assert log_reader([dump_json(entry)]).get_column("status") == [499]


def test_vercel_request_is_counted_once(log_reader):
    messages = ["START", '{"user":1}']
    lines = [add_keys(format_vercel(hit), requestId=str(hit.port), message=text) for hit in HITS for text in messages]
    revalidation = json.loads(format_vercel(HITS[0]))
    revalidation["proxy"]["statusCode"] = -1
    without_proxy = {key: value for key, value in revalidation.items() if key != "proxy"}
    result = log_reader([*lines, dump_json(revalidation), dump_json(without_proxy)])
    assert result.get_rows() == build_expected_rows(HITS)
    assert result.line_counts.by_reason == {"CONTINUATION": len(HITS), "SUBREQUEST": 1, "NO_REQUEST": 1}


def test_cloudfront_with_few_fields_is_unescaped(log_reader):
    entry = {"date": "2026-10-24", "time": "23:30:17", "c-ip": "192.0.2.7", "cs(Host)": "d111.cloudfront.net"}
    entry |= {"cs-uri-stem": "/caf%25C3%25A9", "cs(User-Agent)": "Mozilla/5.0%20(X11)"}
    for lines in ([dump_json(entry)], [f"#Fields: {' '.join(entry)}", "\t".join(entry.values())]):
        result = log_reader(lines).requests
        assert result.select("url", "agent", "host", "local").rows() == [
            ("/caf%C3%A9", "Mozilla/5.0 (X11)", None, False)
        ]


def test_ga4_reads_page_views_and_counts_other_events(log_reader):
    def format_event(name, **parameters):
        values = [{"key": key, "value": {"int_value": None, "string_value": text}} for key, text in parameters.items()]
        entry = {"event_timestamp": 1792884617000000, "event_name": name, "user_pseudo_id": "1.2"}
        return dump_json(entry | {"event_params": values})

    page = {"page_title": "Docs", "page_referrer": "https://t.co/", "page_location": "https://example.org/docs"}
    result = log_reader([format_event("page_view", **page), format_event("scroll", **page), format_event("first_open")])
    assert result.requests.select("host", "url", "referrer").rows() == [("example.org", "/docs", "https://t.co/")]
    assert result.line_counts.by_reason == {"EVENT": 2}


def test_json_event_name_does_not_hide_a_server_request(log_reader):
    entry = {"time": "2026-10-24T23:30:17Z", "ip": "192.0.2.7", "event": "request_finished", "path": "/", "status": 200}
    assert log_reader([dump_json(entry)]).get_column("url") == ["/"]


def test_litespeed_lines_may_be_quoted(log_reader):
    assert log_reader([f'"{format_combined(hit)}"' for hit in HITS]).get_rows() == build_expected_rows(HITS)


def test_envoy_gateway_default_format_is_read(log_reader):
    entry = {":authority": "example.org", "start_time": "2026-10-24T23:30:17.000Z", "x-envoy-origin-path": "/docs"}
    entry |= {"downstream_remote_address": "192.0.2.7:40017", "upstream_host": "10.0.2.1:80", "response_code": 404}
    rows = log_reader([dump_json(entry)]).requests.select("address", "host", "url", "status").rows()
    assert rows == [(hash_address("192.0.2.7"), "example.org", "/docs", 404)]


def test_haproxy_line_truncated_in_the_query_is_read(log_reader):
    start = format_haproxy(HITS[0]).partition('"')[0]
    result = log_reader([f'{start}"GET /docs?page=2', f'{start}"GET /do'])
    assert (result.get_column("url"), result.line_counts.by_reason) == (["/docs?page=2"], {"NO_REQUEST": 1})


@pytest.mark.parametrize(
    "wrap",
    [
        lambda text, stream, is_final: f"2026-10-24T23:30:17.1Z {stream} {'F' if is_final else 'P'} {text}",
        lambda text, stream, is_final: dump_json({"log": text + "\n" * is_final, "stream": stream}),
    ],
    ids=["CRI", "Docker"],
)
def test_split_lines_are_joined_per_stream(log_reader, wrap):
    first, split, interleaved, last = map(format_combined, HITS[:4])
    fragments = [(first, "stdout", True), (split[:30], "stdout", False), (interleaved, "stderr", True)]
    fragments += [(split[30:90], "stdout", False), (split[90:], "stdout", True), (last, "stdout", True)]
    result = log_reader([wrap(*fragment) for fragment in fragments])
    assert (result.get_rows(), result.line_counts.by_reason) == (build_expected_rows(HITS[:4]), {"CONTINUATION": 2})


def test_shipped_docker_lines_without_line_feeds_are_not_joined(log_reader):
    assert log_reader(
        [dump_json({"log": format_combined(hit), "stream": "stdout"}) for hit in HITS[:3]]
    ).get_rows() == build_expected_rows(HITS[:3])


@pytest.mark.parametrize(
    "prefix", ["2026-10-24T23:30:17+00:00 heroku[router]:", "277 <158>1 2026-10-24T23:30:17+00:00 host heroku router -"]
)
def test_heroku_router_error_is_read(log_reader, prefix):
    line = (
        f'{prefix} at=error code=H10 desc="App crashed" method=POST path="/a?b=1" host=example.org request_id=1 '
        'fwd="192.0.2.7,172.70.0.1" dyno= connect= service= status=503 bytes= protocol=https'
    )
    expected = (HITS[0].time.replace(second=17), hash_address("192.0.2.7"), "POST", "/a?b=1", 503, None, None)
    assert log_reader([line]).get_rows() == [expected]


def test_rails_status_follows_the_request_id(log_reader):
    messages = [
        ("a", 'Started GET "/a" for 192.0.2.7 at 2026-10-24 23:30:17 +0000'),
        ("b", 'Started GET "/b" for 192.0.2.8 at 2026-10-24 23:30:18 +0000'),
        ("b", "Processing by PagesController#show as JSON"),
        ("a", '  Parameters: {"password"=>"hunter2"}'),
        ("b", "Completed 500 Internal Server Error in 3ms"),
        ("a", "Completed 302 Found in 12ms"),
        ("c", 'Started GET "/c" for 192.0.2.7 at 2026-10-24 23:30:19 +0000'),
        ("c", 'ActionController::RoutingError (No route matches [GET] "/c"):'),
    ]
    result = log_reader([f"[{request_id * 32}] {message}" for request_id, message in messages])
    assert (result.get_column("status"), result.get_column("hint")) == ([302, 500, 404], [None, "asset", None])
    assert (result.line_counts.by_reason, result.line_counts.samples) == ({"CONTINUATION": 5}, {"CONTINUATION": []})


def test_rails_status_follows_line_order_without_tags(log_reader):
    start = 'Started GET "/" for 192.0.2.7 at 2026-10-24 23:30:1{} +0000'
    lines = [start.format(1), "Completed 304 Not Modified in 1ms", start.format(2), "Completed 404 Not Found in 1ms"]
    assert log_reader(lines).get_column("status") == [304, 404]
