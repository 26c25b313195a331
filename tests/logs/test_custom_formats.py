"""Custom formats, and the preview of parser options."""

from datetime import UTC, datetime

import pytest

from tests.logs.helpers import build_expected_rows, join_lines
from tests.logs.log_writers import ERROR_LINES, WRAPPERS, format_combined, generate_hits
from webmine.core.base.errors import UserError
from webmine.core.logs.options import ParserOptions
from webmine.core.logs.preview import build_preview

HITS = list(generate_hits(30, seed=3))
LINE_TEMPLATES = {
    r'LogFormat "%t|%a|%>s|%D|\"%r\"|%{Referer}i|%{User-Agent}i" piped': (
        '[{h.clf}]|{h.client}|{h.status}|7|"{h.request}"|{h.referrer}|{h.agent}'
    ),
    r'CustomLog "logs/a.log" "%{%Y-%m-%d %H:%M:%S}t.%{msec_frac}t %{%z}t'
    r'\t%m\t%U%q\t%s\t%h\t%{User-agent}i\t%{Referer}i"': (
        "{h.time:%Y-%m-%d %H:%M:%S}.000 +0000\t{h.method}\t{h.url}\t{h.status}\t{h.client}\t{h.agent}\t{h.referrer}"
    ),
    r'%{sec}t %{X-Forwarded-For}i %u %r %>s "%{Referer}i" %{User-Agent}i %D': (
        '{seconds} {h.client}, 10.0.0.3 Ann B {h.request} {h.status} "{h.referrer}" {h.agent} 77'
    ),
    "log_format odd escape=default '$time_iso8601 $status $remote_addr:$remote_port '  \n"
    '    \'$request_method $scheme://$host$uri$is_args$args ua="$http_user_agent" ref="$http_referer"\';': (
        '{h.iso}+00:00 {h.status} {h.client}:{h.port} {h.method} https://example.org{h.url} ua="{h.agent}" '
        'ref="{h.referrer}"'
    ),
    """log_format j escape=json '{"t":"$time_local","a":"${remote_addr}","r":"$request","s":$status,'
        '"f":"$http_referer","b":"$http_user_agent"}';""": (
        '{{"t":"{h.clf}","a":"{h.client}","r":"{h.request}","s":{h.status},"f":"{h.referrer}","b":"{h.agent}"}}'
    ),
    '"$remote_addr" "$time_local" "$request" "$status" "$http_referer" "$http_user_agent"': (
        '"{h.client}" "{h.clf}" "{h.request}" "{h.status}" "{h.referrer}" "{h.agent}"'
    ),
}


def format_lines(log_format):
    return [LINE_TEMPLATES[log_format].format(h=hit, seconds=int(hit.time.timestamp())) for hit in HITS]


@pytest.mark.parametrize("log_format", LINE_TEMPLATES, ids=range(len(LINE_TEMPLATES)))
def test_custom_and_builtin_formats_may_be_mixed(log_reader, log_format):
    lines = format_lines(log_format)
    mixed_lines = [*lines[:10], *map(WRAPPERS["Docker"], lines[10:20]), *map(format_combined, HITS[20:]), *ERROR_LINES]
    result = log_reader(mixed_lines, log_format=log_format)
    assert result.get_rows() == build_expected_rows(HITS)
    assert result.format_counts["Own format"] == 20


@pytest.mark.parametrize(
    "log_format", ["combined", "%h %r", "log_format x '$remote_addr $time_local';", "%h %t %r" * 999], ids=range(4)
)
def test_invalid_custom_format_is_rejected(log_format):
    with pytest.raises(UserError, match="custom format"):
        ParserOptions(log_format=log_format)


def test_preview_shows_fields_or_skip_reason():
    title, request, error = build_preview(
        join_lines(["October", format_combined(HITS[0]), ERROR_LINES[0]]), ParserOptions()
    ).lines
    assert (title.skip_reason, error.skip_reason) == ("Headers and titles", "Not a request in a known format")
    assert request.format == "Common or combined"
    assert request.fields["time"] == f"{HITS[0].time:%Y-%m-%d %H:%M:%S} UTC"
    assert (request.fields["client"], request.fields["url"]) == (HITS[0].client, HITS[0].url)


def test_preview_lists_table_columns():
    sample = "Views;;\nwer;wann;wo\nann;01.02.2026 10:00;/a\n"
    assert build_preview(sample, ParserOptions()).columns == ["wer", "wann", "wo"]
    preview = build_preview(sample, ParserOptions(visitor_column="wer", time_column="wann", page_column="wo"))
    assert preview.lines[-1].fields == {"time": "2026-02-01 10:00:00", "client": "ann", "method": "GET"} | {
        "url": "/a",
        "status": "200",
    }
    assert "day or the month first" in preview.error
    assert build_preview("ann;01.02.2026 10:00;/a\n", ParserOptions()).columns == ["1", "2", "3"]


@pytest.mark.parametrize("sample", ["", "\n", "\0", '[{"', "\ud800", '"' * 70_000, "a,b,c\n" * 9_000], ids=range(7))
def test_preview_accepts_any_text(sample):
    assert not any(line.fields for line in build_preview(sample, ParserOptions()).lines)


@pytest.mark.parametrize(
    ("layout", "text"),
    [
        ("%{%y/%m/%d %H:%M:%S}t", "26/10/04 23:30:17"),
        ("%{%Y.%m.%d-%H:%M:%S}t", "2026.10.04-23:30:17"),
        ("%{%D %r}t", "10/04/26 11:30:17 PM"),
        ("%{%d/%m/%Y %T}t", "04/10/2026 23:30:17"),
        ("%{%c}t", "Sun Oct  4 23:30:17 2026"),
        ("%{%d%m%y%H%M%S}t", "041026233017"),
        ("%{begin:[%d/%b/%Y:%T %z]}t", "[05/Okt/2026:01:30:17 +0200]"),
        ("%{%T}t~%p~%{%F}t", "23:30:17~443~2026-10-04"),
        ("%{sec}t.%{usec_frac}t", "1791156617.000000"),
        ("%{msec}t", "1791156617000"),
    ],
)
def test_time_layout_is_applied(log_reader, layout, text):
    result = log_reader([f"192.0.2.7~{text}~/docs"], log_format=f"%h~{layout}~%U")
    assert result.get_column("time") == [datetime(2026, 10, 4, 23, 30, 17, tzinfo=UTC)]


def test_time_layout_without_a_date_is_rejected():
    with pytest.raises(UserError, match="must log the time"):
        ParserOptions(log_format="%h %{%T}t %U")


def test_nginx_format_may_have_comments(log_reader):
    log_format = """log_format x '$remote_addr #'  # the client's "address"\n '$msec $request_uri';  # it's done"""
    assert log_reader(["192.0.2.7 #1791156617.000 /docs"], log_format=log_format).get_column("url") == ["/docs"]


def test_nginx_uri_may_have_spaces(log_reader):
    lines = ["192.0.2.7 1791156617 /price list - 200", "192.0.2.7 1791156618 /a b c q=1 200"]
    result = log_reader(lines, log_format="$remote_addr $msec $uri $args $status")
    assert result.get_column("url") == ["/price list", "/a b c?q=1"]
