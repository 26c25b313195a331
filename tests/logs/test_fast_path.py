"""The fast path for large imports. The `log_reader` fixture compares its result with the general parser's."""

import random
from dataclasses import replace

import pytest

from tests.logs.log_writers import format_combined, format_common, generate_hits
from webmine.core.logs import fast_path, tokenizer
from webmine.core.logs.formats.builtin import COMBINED

HITS = list(generate_hits(400, seed=3))
WRITERS = {
    "combined": format_combined,
    "common": format_common,
    "forwarded and timed": lambda hit: f'{format_combined(hit)} "203.0.113.{len(hit.url)}" 0.0{len(hit.agent)}',
    "virtual host and user": lambda hit: format_combined(hit, f"example.org:443 {hit.client} - ann"),
}
MUTATIONS = [*'" \\-+:[]019#,é', "", "", '""', "60", "Mozilla/5.0", "\t", "9" * 20]


def parse_with_fast_path(lines):
    return fast_path.parse_if_combined(["\n".join(lines).encode()]).requests


def mutate_line(rng, line):
    """Mutate `line` at a random offset, mostly in its fixed layout: before the user agent, or at the end."""
    offset = rng.choice([rng.randrange(len(line)), rng.randrange(min(len(line), 110)), len(line) - 1])
    return line[:offset] + rng.choice(MUTATIONS) + line[offset + rng.choice([0, 1, 1, 2, 1000]) :]


@pytest.mark.parametrize("name", WRITERS)
def test_standard_lines_use_the_fast_path(log_reader, name):
    lines = [WRITERS[name](hit) for hit in HITS]
    assert parse_with_fast_path(lines)["number"].to_list() == list(range(len(lines)))
    assert len(log_reader(lines).requests) == len(lines)


def test_warm_up_sample_uses_the_fast_path():
    assert len(parse_with_fast_path([COMBINED.sample])) == 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", WRITERS)
def test_mutated_lines_match_the_general_parser(log_reader, name, seed):
    rng, lines = random.Random(seed), [WRITERS[name](hit) for hit in HITS * 3]
    lines = [mutate_line(rng, line) if rng.random() < 0.4 else line for line in lines]
    assert len(lines) / 2 < len(parse_with_fast_path(lines)) < len(log_reader(lines).requests) < len(lines)


@pytest.mark.parametrize("zone", ["+0530", "-0800", "+1400", "-0000"])
def test_utc_offsets_match_the_general_parser(log_reader, zone):
    assert len(log_reader([format_combined(hit).replace("+0000", zone) for hit in HITS]).requests) == len(HITS)


def test_too_many_distinct_values_disable_the_fast_path(monkeypatch):
    monkeypatch.setattr(tokenizer, "MAX_VALUES", 50)
    assert fast_path.parse_if_combined([format_combined(hit).encode() for hit in HITS]) is None


def test_values_that_differ_in_one_byte_are_distinct():
    agents = ["a" * length for length in range(70)]
    agents += [f"{agent[:index]}b{agent[index + 1 :]}" for agent in agents for index in range(len(agent))]
    lines = [format_combined(replace(HITS[0], agent=f"M{agent}")) for agent in agents * 2]
    assert parse_with_fast_path(lines)["agent"].to_list() == [f"M{agent}" for agent in agents * 2]
