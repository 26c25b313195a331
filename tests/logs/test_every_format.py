"""Checks that run on every format."""

import io
import random
import re
from dataclasses import replace

import pytest

from tests.logs.helpers import build_expected_rows, hash_address, join_lines
from tests.logs.log_writers import CLF, ERROR_LINES, SERVERS, WRAPPERS, generate_hits
from webmine.core.base.outcomes import Outcome
from webmine.core.logs.formats.builtin import JSON_FORMATS, TEXT_FORMATS
from webmine.core.logs.requests import REQUEST_SCHEMA

HITS = list(generate_hits(60))
# These formats lack a field that the suite compares, and have tests of their own in `test_vendors`.
PARTIAL_FORMATS = {"Google Analytics 4", "Bunny", "Heroku router", "Rails"}


@pytest.fixture(params=SERVERS)
def server(request):
    return SERVERS[request.param]


@pytest.mark.parametrize("log_format", [*TEXT_FORMATS, *JSON_FORMATS], ids=lambda log_format: log_format.name)
def test_format_parses_its_sample(log_reader, log_format):
    result = log_reader([log_format.sample])
    assert result.format_counts == {log_format.name: 1}
    client = hash_address("192.0.2.7" if "192.0.2.7" in log_format.sample else None)
    agent = "Mozilla/5.0 (X11; Linux)" if "Mozilla" in log_format.sample else None
    assert result.get_rows(missing_fields=["referrer"]) == [
        (HITS[0].time.replace(second=17), client, "GET", "/docs", 200, agent)
    ]


def test_every_format_has_a_log_writer():
    format_names = {candidate.name for candidate in TEXT_FORMATS + JSON_FORMATS} | {"Table"}
    assert {server.format for server in SERVERS.values()} == format_names - PARTIAL_FORMATS


def test_every_field_is_read(log_reader, server):
    result = log_reader(server.format_lines(HITS))
    assert result.get_rows(server.missing_fields) == build_expected_rows(HITS, server.missing_fields)
    assert result.format_counts == {server.format: len(HITS)}
    assert result.requests.schema == REQUEST_SCHEMA
    assert all(result.requests[name].count() == 0 for name in server.missing_fields)
    assert set(result.get_column("local")) == {server.format == "HAProxy"}
    assert set(result.get_column("caseless")) == {server.format == "IIS (W3C)"}


def test_wrappers_are_removed(log_reader, server):
    wrappers = [str] if server.format == "Table" else list(WRAPPERS.values())  # no server writes a table
    lines = [wrap(line) for wrap in wrappers for line in server.format_lines(HITS[:3])]
    expected = sorted(build_expected_rows(HITS[:3], server.missing_fields) * len(wrappers))
    assert log_reader(lines).get_rows(server.missing_fields) == expected


def test_error_lines_are_not_requests(log_reader, server):
    result = log_reader([*server.format_lines(HITS[:5]), *ERROR_LINES, *map(server.format_line, HITS[5:10])])
    assert result.get_rows(server.missing_fields) == build_expected_rows(HITS[:10], server.missing_fields)
    assert result.line_counts.count_outcome(Outcome.UNREADABLE) == len(ERROR_LINES)


def test_truncated_line_never_gives_a_different_request(log_reader, server):
    """A prefix with all fields may be parsed. Prefixes that are valid common lines are covered in `test_combined`."""
    line, next_line = server.format_line(replace(HITS[1], url="/cut/off")), server.format_line(HITS[2])
    prefixes = [line[:end] for end in range(1, len(line))]
    concatenated_lines = [prefix + next_line for prefix in prefixes[45:]]
    if server.format == CLF:
        prefixes = [prefix for prefix in prefixes if prefix.count('"') not in (2, 6)]
    if server.format == "Table":
        prefixes = [
            prefix for prefix in prefixes if not prefix.endswith(",")
        ]  # a complete row whose last cell is empty
    expected = log_reader([*server.header, line, next_line]).get_rows()
    result = log_reader([*server.header, next_line, *prefixes, *concatenated_lines])
    assert set(result.get_rows()) <= set(expected)


def test_no_personal_data_is_stored(log_reader, server):
    secret = replace(HITS[1], client="100.64.77.88", url="/reset?token=hunter2&mail=ann@example.net&ip=100.64.77.88")
    secret = replace(secret, referrer="https://ann:hunter2@example.net/?password=hunter2")
    line = server.format_line(secret)
    rng = random.Random(0)
    for _ in range(3):
        invalid_lines = [line[: rng.randrange(len(line))], line.replace("2026", "20x6"), rng.choice(ERROR_LINES)]
        result = log_reader([*server.header, line, *invalid_lines])
        buffer = io.BytesIO()
        result.requests.write_parquet(buffer, compression="uncompressed")
        stored_text = buffer.getvalue().decode("latin-1") + join_lines(result.line_counts.samples.values())
        assert not re.search(r"hunter2|ann@|100\.64\.\d|2001:db8", stored_text)


def test_clients_in_excluded_ranges_are_flagged(log_reader, server):
    result = log_reader(server.format_lines(HITS), ranges=["100.64.0.0/30", "2001:db8::/48"])
    excluded_clients = {"100.64.0.1", "100.64.0.2", "100.64.0.3", "2001:db8:0::5"}
    assert result.get_column("barred") == [hit.client in excluded_clients for hit in HITS]
