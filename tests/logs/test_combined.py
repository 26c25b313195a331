"""Common and combined logs, with the extra fields that servers add."""

from dataclasses import replace

import pytest

from tests.logs.helpers import build_expected_rows, hash_address, join_lines
from tests.logs.log_writers import SITE, format_combined, format_common, generate_hits

HITS = list(generate_hits(80, seed=1))
CORE = '[{h.clf}] "{h.request}" {h.status} 512'
HEADERS = '"{referrer}" "{h.agent}"'
LINE = f"{CORE} {HEADERS}"
LAYOUTS = {
    "a user": "{h.client} - ann " + LINE,
    "a user with spaces": "{h.client} - Ann B. Cole " + LINE,
    "an empty user": '{h.client} - "" ' + LINE,
    "no user": "{h.client} -  " + LINE,
    "no ident": "{h.client} - " + LINE,
    "a port": "{h.socket} - - " + LINE,
    "a host first": "{site} {h.client} - - " + LINE,
    "a host and its port apart": "{site} 443 {h.client} - - " + LINE,
    "an address for a host": "203.0.113.5:80 {h.client} - - " + LINE,
    "a host in the ident field": "{h.client} {site} - " + LINE,
    "a host after the time": '{h.client} - - [{h.clf}] {site} "{h.request}" {h.status} 512 ' + HEADERS,
    "a quoted host after the time": '{h.client} - - [{h.clf}] "{site}" "{h.request}" {h.status} 512 ' + HEADERS,
    "a host after the size": "{h.client} - - " + CORE + " {site} " + HEADERS + ' "-"',
    "a host last": "{h.client} - - " + LINE + " rt=0.004 host={site}",
    "a list first": "{h.client}, 10.0.0.3 - - " + LINE,
    "a quoted list first": '"{h.client}, 10.0.0.3" - - ' + LINE,
    "a list, then the proxy": "{h.client},10.0.0.2 10.0.0.3 - - " + LINE,
    "the proxy, then a list": "10.0.0.3 ({h.client}, 10.0.0.2) - - " + LINE,
    "Cloudflare, then the client": "172.70.1.1 {h.client} - - " + LINE,
    "old ingress-nginx": "10.0.0.3 - [{h.client}] - - " + LINE + " 412 0.004 [web-80] 10.1.0.7:8080",
    "a list in the user field": "10.0.0.3 - {h.client} " + LINE,
    "a list that starts unknown": "10.0.0.3 - - " + LINE + ' "unknown, {h.client}"',
    "a list with ports": "10.0.0.3 - - " + LINE + ' "{h.socket}"',
    "a bare list last": "10.0.0.3 - - " + LINE + " 0.004 {h.client}",
    "a named list last": "172.70.1.1 - - " + LINE + ' rt=0.004 xff="{h.client}, 172.70.1.1"',
    "a list after other fields": "10.0.0.3 - - " + LINE + ' "0.004" "10.0.0.7:80" "{h.client}"',
    "a list before the referrer": "10.0.0.3 - - " + CORE + ' "{h.client}" ' + HEADERS,
    "a list before the agent": "10.0.0.3 - - " + CORE + ' "{referrer}" "{h.client}" "{h.agent}"',
    "the agent before the referrer": "{h.client} - - " + CORE + ' "{h.agent}" "{referrer}"',
    "an upstream last": "{h.client} - - " + LINE + ' "10.0.0.7:8080" 203.0.113.5:443',
    "the server's address last": "{h.client} - - " + LINE + " 203.0.113.5",
    "durations between": "{h.client} - - " + CORE + " 1234 0.004 " + HEADERS,
    "an ISO time": '{h.client} - - [{h.iso}+00:00] "{h.request}" {h.status} 512 ' + HEADERS,
    "a time with no brackets": '{h.client} - - {h.iso}+00:00 "{h.request}" {h.status} 512 ' + HEADERS,
    "the time first": '[{h.clf}] {h.client} - - "{h.request}" {h.status} 512 ' + HEADERS,
    "no protocol": '{h.client} - - [{h.clf}] "{h.method} {h.url}" {h.status} - ' + HEADERS,
    "spaces at the end": "{h.client} - - " + LINE + "  ",
    "grep's file name": "/var/log/nginx/access.log.1:{h.client} - - " + LINE,
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_extra_fields_do_not_affect_standard_fields(log_reader, name):
    result = log_reader([LAYOUTS[name].format(h=hit, site=SITE, referrer=hit.referrer or "-") for hit in HITS])
    assert result.get_rows() == build_expected_rows(HITS)
    assert set(result.get_column("host")) == {"example.org" if "{site}" in LAYOUTS[name] else None}


@pytest.mark.parametrize(
    "client_prefix", ["h1.example.net - -", "h1.example.net - ann", "example.org:80 h1.example.net - -"]
)
def test_client_may_be_a_host_name(log_reader, client_prefix):
    assert log_reader([format_common(HITS[0], client_prefix)]).get_column("address") == [hash_address("h1.example.net")]


def test_users_have_distinct_hashes(log_reader):
    users = ["-", '""', "ann", "ann", "ann b"]
    anonymous, empty, ann, repeated, other = log_reader(
        [format_combined(hit, f"{hit.client} - {user}") for hit, user in zip(HITS, users, strict=False)]
    ).get_column("user")
    assert anonymous is empty is None
    assert ann == repeated != other


def test_escaped_quotes_stay_in_their_field(log_reader):
    hit = replace(HITS[0], url='/a\\"b', agent='Mozilla/5.0 \\"x\\" \\\\')
    assert log_reader([format_combined(hit)]).get_rows() == build_expected_rows(
        [replace(hit, url="/a\\x22b", agent="Mozilla/5.0 \\x22x\\x22 \\\\")]
    )


def test_dash_agent_is_empty_except_in_traefik_logs(log_reader):
    line = f'{format_common(HITS[0])} "-" "-"'
    assert log_reader([line]).get_column("agent") == [""]
    assert log_reader([line + ' 7 "web@docker" "http://10.0.0.7:80" 3ms']).get_column("agent") == [None]


def test_connection_without_request_is_an_error(log_reader):
    lines = [f'192.0.2.9 - - [{HITS[0].clf}] "{request}" 400 0 "-" "-"' for request in ("-", "", "\\x16\\x03\\x01")]
    assert log_reader(lines).get_column("status") == [400] * 3


@pytest.mark.parametrize("end", ["", "\n", "\0" * 99])
def test_truncated_combined_line_is_not_parsed_as_common(log_reader, end):
    result = log_reader(
        join_lines(map(format_combined, HITS[1:]))
        + format_common(HITS[0])[:-1]
        + end
        + (end and format_combined(HITS[0]) + "\n")
    )
    assert result.get_rows() == build_expected_rows(HITS if end else HITS[1:])
    assert result.line_counts.by_reason == {"CUT_OFF": 1}


def test_last_line_without_forwarded_list_is_truncated(log_reader):
    lines = [f'{format_combined(hit, "10.0.0.3 - -")} "{hit.client}"' for hit in HITS[:3]]
    assert log_reader(join_lines(lines) + format_combined(HITS[3], "10.0.0.3 - -")).get_rows() == build_expected_rows(
        HITS[:3]
    )
    assert log_reader("\n".join(lines)).get_rows() == build_expected_rows(HITS[:3])


def test_common_and_combined_lines_may_alternate(log_reader):
    result = log_reader([(format_combined, format_common)[index % 2](hit) for index, hit in enumerate(HITS)])
    assert result.get_rows(["referrer", "agent"]) == build_expected_rows(HITS, ["referrer", "agent"])


def test_no_break_spaces_are_accepted(log_reader):
    lines = [format_combined(hit).replace(" ", "\u00a0" if index % 3 else " ") for index, hit in enumerate(HITS)]
    assert log_reader(lines).get_rows() == build_expected_rows(HITS)
