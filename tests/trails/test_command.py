"""The `webmine trails` command."""

import csv

import pytest

from tests.trails.cases import PAPER_SESSIONS


@pytest.fixture
def run_trails(webmine, site, add_sessions):
    add_sessions(site, PAPER_SESSIONS)
    return lambda *options: webmine("trails", site.name, *options)


def parse_rows(process):
    assert process.returncode == 0, process.stderr
    return [
        (row["trail"], float(row["probability"]), int(row["observed"]))
        for row in csv.DictReader(process.stdout.splitlines())
    ]


def test_prints_maximal_trails_by_descending_probability(run_trails):
    process = run_trails("--support", "0.11", "--confidence", "1", "--exits")
    assert parse_rows(process) == [
        ("B > (exit)", 0.2, 3),
        ("B > C", 0.2, 3),
        ("C > B", 0.2, 3),
        ("A > B", pytest.approx(2 / 15), 2),
    ]
    assert "19 operations" in process.stderr


def test_accepts_mining_filter_and_segment_options(run_trails):
    options = "--support 0.1 --confidence 0.4 --separate --order 2 --segment landing=A --starts A"
    assert [trail for trail, *_ in parse_rows(run_trails(*options.split()))] == ["A > B > C", "A > C > B"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--order 6", "Markov order must be one of"),
        ("--segment colour=red", "colour"),
        ("--support 1e-20", "Raise the support"),
    ],
)
def test_invalid_options_fail_without_traceback(run_trails, options, message):
    process = run_trails(*options.split())
    assert (process.returncode, process.stdout) == (1, "")
    assert message in process.stderr
    assert "Traceback" not in process.stderr
