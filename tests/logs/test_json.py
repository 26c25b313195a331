"""Generic JSON logs, and the hints and cookies in logged headers."""

import json

import pytest

from tests.logs.helpers import build_expected_rows
from tests.logs.log_writers import (
    build_caddy_entry,
    dump_json,
    format_caddy,
    format_cloudflare,
    format_combined,
    format_google_cloud,
    format_nginx_json,
    generate_hits,
)

HITS = list(generate_hits(40, seed=2))
SHAPES = {
    "nginx's variables": lambda h: (
        {"msec": f"{h.time.timestamp():.3f}", "remote_addr": "10.0.0.3", "http_x_forwarded_for": h.client}
        | {"request_method": h.method, "uri": h.path, "args": h.query, "status": h.status, "upstream_status": "500"}
        | {"http_referer": h.referrer, "http_user_agent": h.agent}
    ),
    "Fluentd": lambda h: (
        {"time": h.clf, "host": h.client, "user": "-", "method": h.method, "path": h.url, "code": h.status}
        | {"referer": h.referrer, "agent": h.agent}
    ),
    "camel case": lambda h: (
        {"timestamp": h.iso + "Z", "clientIp": h.client, "httpMethod": h.method, "requestUri": h.url}
        | {"statusCode": h.status, "referrer": h.referrer, "userAgent": h.agent}
    ),
    "nested": lambda h: {
        "level": 30,
        "time": int(h.time.timestamp() * 1000),
        "req": {"method": h.method, "url": h.url, "remoteAddress": h.client, "query": {"page": "2"}}
        | {"headers": {"user-agent": h.agent, "referer": h.referrer}},
        "res": {"statusCode": h.status},
    },
}


@pytest.mark.parametrize("name", SHAPES)
def test_field_aliases_are_recognized(log_reader, name):
    assert log_reader([json.dumps(SHAPES[name](hit)) for hit in HITS]).get_rows() == build_expected_rows(HITS)


def test_shapes_may_alternate(log_reader):
    shapes = list(SHAPES.values())
    assert log_reader(
        [dump_json(shapes[index % len(shapes)](hit)) for index, hit in enumerate(HITS)]
    ).get_rows() == build_expected_rows(HITS)


def test_key_in_a_single_line_is_discovered(log_reader):
    lines = [format_nginx_json(hit) for hit in generate_hits(500)]
    lines[123] = lines[123][:-1] + ',"http_sec_purpose":"prefetch"}'
    assert log_reader(lines).get_column("hint").count("prefetch") == 1


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("format_line", [format_google_cloud, format_caddy])
def test_exports_may_be_arrays_or_indented(log_reader, small_chunks, format_line, indent):
    entries = [json.loads(format_line(hit)) | {"note": '}{ \\" ]'} for hit in HITS]
    for text in (json.dumps(entries, indent=indent), "\n".join(json.dumps(entry, indent=indent) for entry in entries)):
        result = log_reader(text)
        assert result.get_rows() == build_expected_rows(HITS)
        assert not result.line_counts.by_reason


def test_invalid_json_loses_only_its_line(log_reader):
    invalid_lines = [
        '{"remote_addr":}',
        '{"a":1}{"a":2}',
        '{"a":1},{"a":2}',
        '{"a":"\\udc00"}',
        '{"a":' * 2000 + "1" + "}" * 2000,
    ]
    result = log_reader([*map(format_nginx_json, HITS), *invalid_lines])
    assert result.get_rows() == build_expected_rows(HITS)
    assert result.line_counts.by_reason == {"NO_REQUEST": len(invalid_lines)}


def test_nginx_hex_escapes_are_accepted(log_reader):
    assert log_reader([format_nginx_json(HITS[0]).replace(HITS[0].url, "/caf\\xC3\\xA9")]).get_column("url") == [
        "/caf\\xC3\\xA9"
    ]


def format_with_headers(request_headers, content_type=None):
    entry = {"ts": 1792884617, **build_caddy_entry(HITS[0])}
    entry["request"]["headers"] |= {name: [value] for name, value in request_headers.items()}
    entry["resp_headers"] |= {"Content-Type": [content_type]} if content_type else {}
    return dump_json(entry)


@pytest.mark.parametrize(
    ("request_headers", "content_type", "hint"),
    [
        ({}, None, None),
        ({}, "text/html; charset=utf-8", "page"),
        ({}, "image/svg+xml", "asset"),
        ({}, "application/pdf", "download"),
        ({}, "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", "download"),
        ({"Sec-Fetch-Dest": "document"}, None, "page"),
        ({"Sec-Fetch-Dest": "image"}, "text/html", "asset"),
        ({"Sec-Fetch-Dest": "empty"}, "application/json", "asset"),
        ({"Sec-Fetch-Dest": "empty"}, "text/html", "page"),
        ({"Sec-Fetch-Dest": "document", "Sec-Purpose": "prefetch;prerender"}, "text/html", "prefetch"),
    ],
)
def test_headers_determine_the_hint(log_reader, request_headers, content_type, hint):
    assert log_reader([format_with_headers(request_headers, content_type), format_cloudflare(HITS[-1])]).get_column(
        "hint"
    ).count(hint) == 1 + (not hint)


def test_only_visitor_cookies_are_stored(log_reader):
    cookies = ["a=1; _ga=GA1.1.7.9", "_ga=GA1.1.7.9; PHPSESSID=x", "_pk_id.1.ab=77.1", "_pk_id.1.ab=77.2", "cart=7"]
    lines = [f'{format_combined(hit)} "{cookie}"' for hit, cookie in zip(HITS, cookies, strict=False)]
    first, second, third, fourth, fifth = log_reader(lines).get_column("cookie")
    assert first == second != third == fourth
    assert fifth is None
    assert log_reader([format_with_headers({"Cookie": cookies[0]})]).get_column("cookie") == [first]


def test_trailing_comma_is_accepted(log_reader):
    assert log_reader([format_nginx_json(hit)[:-1] + ",}" for hit in HITS]).get_rows() == build_expected_rows(HITS)


def test_integer_over_64_bits_is_accepted(log_reader):
    assert log_reader(
        [f'{format_nginx_json(hit)[:-1]}, "trace": {2**200}}}' for hit in HITS]
    ).get_rows() == build_expected_rows(HITS)
