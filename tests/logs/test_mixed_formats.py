"""Random mixtures of formats, wrappers, compression and invalid lines neither lose nor add a request."""

import random

import pytest

from tests.logs.helpers import COMPRESSORS, build_expected_rows, build_tar, build_zip
from tests.logs.log_writers import ERROR_LINES, SERVERS, WRAPPERS, generate_hits
from webmine.core.base import limits

OPTIONAL_FIELDS = ("referrer", "agent")


def compress_randomly(rng, content):
    for _ in range(rng.randrange(3)):
        if rng.random() < 0.4:
            content = rng.choice([build_zip, build_tar])({"logs/a": content, "README": b"Logs of October.\n"})
        else:  # two members, as after appending to a compressed log
            compress, half = rng.choice(COMPRESSORS), len(content) // 2
            content = compress(content[:half]) + compress(content[half:])
    return content


def insert_invalid_lines(rng, lines):
    invalid_lines = [*ERROR_LINES, "", "   ", "x" * (limits.MAX_LINE_LENGTH + 9), lines[-1][:25], "\ufffd\x01 junk"]
    for _ in range(rng.randrange(4)):
        lines.insert(rng.randint(0, len(lines)), rng.choice(invalid_lines))
    return lines


def generate_file(rng, requests):
    lines = ["Access log"] * rng.randrange(2)
    for part in (requests[:9], requests[9:11], requests[11:]):
        server = rng.choice([candidate for name, candidate in SERVERS.items() if name != "common"])
        wrap = rng.choice([str, rng.choice(list(WRAPPERS.values()))]) if server.format != "Table" else str
        lines += insert_invalid_lines(rng, [wrap(line) for line in server.format_lines(rng.sample(part, len(part)))])
    end = rng.choice(["\n", "\r\n", "\r"])
    text = "".join("\0" * rng.choice([0] * 20 + [900]) + line + end for line in lines)
    return len(lines), compress_randomly(rng, text.encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"])))


@pytest.mark.parametrize("seed", range(24))
def test_random_mixture_gives_the_written_requests(log_reader, request, seed):
    rng = random.Random(seed)
    if seed % 2:
        request.getfixturevalue("small_chunks")
    requests = list(generate_hits(40, seed))
    line_counts, files = zip(generate_file(rng, requests[:20]), generate_file(rng, requests[20:]), strict=True)
    result = log_reader(rng.choice([build_zip, build_tar])(dict(zip("ab", files, strict=True))))
    assert result.get_rows(OPTIONAL_FIELDS) == build_expected_rows(requests, OPTIONAL_FIELDS)
    assert len(requests) + result.line_counts.by_reason.total() == sum(line_counts)
