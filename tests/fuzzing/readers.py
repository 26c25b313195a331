"""Fuzzes log parsing and sessionization: `python -m tests.fuzzing.readers -max_total_time=600`.

An input that causes a crash is saved in `found/`, and `test_regressions` replays it.
"""

import gzip
import random
import re
import sys
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

CRASH_DIRECTORY = Path(__file__).with_name("found")
CASES = Path(__file__).parent.parent / "logs/cases"
SEED_LINES, SEED_BYTES = 8, 4096
BATCH_SIZE = 50
WORD = re.compile(rb"[\w.%-]+")
EDGE_CASE_TOKENS = [
    *b'0 -1 00 24 31 60 99 1969 0000 0001 9999 65536 4294967296 9223372036854775807 1e999 NaN null true - " ""'.split(),
    *rb"\ \x \xff \u0000 \ud800 % %00 %ff %c3 ? # // :// * [ ] {} [] :: ::ffff: +9999 -2359 Feb ; , $1 ${".split(),
    *(b"", b" ", b"\t", b"\r", b"\n", b"\0", b"\xff", b"9" * 40, b"a" * 700, "٣²İ\u202e\u2028".encode()),
]


def count_sessions(*files):
    """Parse and sessionize the contents in `files` as an import does, without a database. Return the session count."""
    return _sessionize([block for data in files for block in _read_blocks(data)])


def _read_blocks(data):
    import polars as pl

    from webmine.core.base.blocks import pack_block
    from webmine.core.base.errors import UserError
    from webmine.core.logs.files import iter_input_files
    from webmine.core.logs.reader import read_log
    from webmine.core.logs.requests import prepare_for_storage
    from webmine.core.logs.text import TextReader

    with tempfile.NamedTemporaryFile() as file, suppress(UserError):
        file.write(data)
        file.flush()
        chunks = [
            chunk
            for input_file in iter_input_files([("log", Path(file.name))])
            for chunk in read_log(TextReader(input_file))
        ]
        if parsed := [requests for chunk in chunks for requests in chunk.requests]:
            return [pack_block(prepare_for_storage(pl.concat(parsed, how="diagonal"), b"key"))]
    return []


class BatchedTarget:
    """The fuzz target. Sessionizing takes several times as long as parsing a small file, so it runs once per batch."""

    def __init__(self):
        self.blocks = {}

    def __call__(self, data):
        self.blocks |= dict.fromkeys(_read_blocks(data), data)
        if len(self.blocks) >= BATCH_SIZE:
            blocks, self.blocks = self.blocks, {}
            try:
                _sessionize(list(blocks))
            except BaseException:
                for crash_input in filter(_causes_crash, blocks.values()):
                    (CRASH_DIRECTORY / f"crash-{zlib.crc32(crash_input):08x}").write_bytes(crash_input)
                raise


def _causes_crash(data):
    with suppress(BaseException):  # a Polars panic does not derive from Exception
        count_sessions(data)
        return False
    return True


def _sessionize(blocks):
    import polars as pl

    from webmine.core.base.blocks import unpack_blocks
    from webmine.core.classification.rules import Rules
    from webmine.core.logs.requests import REQUEST_SCHEMA, format_sample_lines
    from webmine.core.sessions.pipeline import sessionize_requests
    from webmine.core.sessions.queries import add_route_column, build_session_rows

    if not blocks:
        return 0
    requests = unpack_blocks(blocks, REQUEST_SCHEMA).with_columns(day=pl.col("time").dt.date())
    result = sessionize_requests(requests, Rules(), b"key")
    assert len(result.requests) == len(requests)
    assert result.requests["reason"].null_count() == 0
    assert None not in requests["day"].to_list() + format_sample_lines(requests)
    rows = add_route_column(result.sessions, build_session_rows(result.sessions).select("start", "index")).rows()
    assert len(rows) <= result.requests["by_human"].sum()  # a referrer alone can open a session
    return len(rows)


def _mutate_input(data, size, seed):
    """Replace whole words as well as bytes: most parsing is in Polars, which gives the fuzzer no coverage feedback."""
    import atheris

    rng, words = random.Random(seed), list(WORD.finditer(data))
    if not words or rng.random() < 0.3:
        return atheris.Mutate(data, size)
    if rng.random() < 0.2:
        return data.replace(rng.choice(words)[0], rng.choice(EDGE_CASE_TOKENS))[:size]
    for word in sorted(rng.choices(words, k=rng.randint(1, 8)), key=lambda word: -word.start()):
        data = data[: word.start()] + rng.choice([*EDGE_CASE_TOKENS, rng.choice(words)[0]]) + data[word.end() :]
    return data[:size]


def run_fuzzer(options, target):
    import atheris

    with atheris.instrument_imports(include=["webmine"], exclude=["webmine.core.logs.tokenizer"]):
        from webmine.core.logs import fast_path

        fast_path.MIN_IMPORT_BYTES = 0
        count_sessions((CASES / "format-combined.log").read_bytes())
    with tempfile.TemporaryDirectory() as seeds:
        for case in filter(Path.is_file, CASES.iterdir()):
            lines = case.read_bytes().splitlines(keepends=True)
            seed_lines = lines[:SEED_LINES] if case.suffix in (".log", ".json", ".csv") else lines
            Path(seeds, case.name).write_bytes(b"".join(seed_lines)[:SEED_BYTES])
        for export in CASES.with_name("exports").glob("*.gz"):
            lines = gzip.decompress(export.read_bytes()).splitlines(keepends=True)
            Path(seeds, export.stem).write_bytes(b"".join(lines[:SEED_LINES])[:SEED_BYTES])
        arguments = [
            sys.argv[0],
            seeds,
            f"-artifact_prefix={CRASH_DIRECTORY}/",
            f"-max_len={SEED_BYTES}",
            "-timeout=30",
        ]
        atheris.Setup([*arguments, *options], target, custom_mutator=_mutate_input)
        atheris.Fuzz()


if __name__ == "__main__":
    run_fuzzer(sys.argv[1:], BatchedTarget())
