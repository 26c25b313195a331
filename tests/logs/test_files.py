"""Directories, pipes, compression, archives and their limits."""

import gzip
import io
import os
import random
import subprocess
import sys
import threading
import zlib
from pathlib import Path

import polars as pl
import pytest

from tests.logs.helpers import COMPRESSORS, build_expected_rows, build_tar, build_zip, join_lines, read_path
from tests.logs.log_writers import format_combined, generate_hits
from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.logs import streams
from webmine.core.logs.files import iter_input_files
from webmine.core.logs.sequences import read_sequences
from webmine.core.logs.text import TextReader

HITS = list(generate_hits(3_000))
LOG = join_lines(map(format_combined, HITS)).encode()


def test_directory_is_read_recursively(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / os.fsdecode(b"a\xff.tar")).write_bytes(build_tar({"./b.gz": gzip.compress(LOG)}))
    (tmp_path / "empty.log").touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    assert [input_file.name for input_file in iter_input_files([("logs/", tmp_path)])] == [
        "logs/empty.log",
        "logs/old/a\ufffd.tar/b.gz",
    ]
    result = read_path(tmp_path)
    assert (result.get_rows(), result.rejections) == (build_expected_rows(HITS), [])


def test_sparse_tar_entry_is_read(tmp_path):
    """A log is sparse after logrotate's copytruncate if the server retains its file offset."""
    with (tmp_path / "a").open("wb") as file:
        file.seek(2**20)
        file.write(LOG)
    subprocess.run(["tar", "--sparse", "-cf", "a.tar", "a"], cwd=tmp_path, check=True)
    assert read_path(tmp_path / "a.tar").get_rows() == build_expected_rows(HITS)


def test_gzip_without_trailer_gives_every_line(log_reader):
    assert log_reader(gzip.compress(LOG)[:-8]).get_rows() == build_expected_rows(HITS)


@pytest.mark.parametrize("input_bytes", [1, 7, 5_000])
def test_gzip_members_may_have_optional_header_fields_and_padding(log_reader, monkeypatch, input_bytes):
    monkeypatch.setattr(streams, "GZIP_INPUT_BYTES", input_bytes)
    header = b"\x1f\x8b\x08\x1e" + bytes(6) + b"\x02\0ab" + b"access.log\0" + b"comment\0"
    header += (zlib.crc32(header) & 0xFFFF).to_bytes(2, "little")
    contents = ["", *(f"{format_combined(hit)}\n" for hit in HITS[:60])]
    members = [header + gzip.compress(content.encode())[10:] for content in contents]
    assert log_reader(bytes(3).join(members) + bytes(9_000)).get_rows() == build_expected_rows(HITS[:60])


@pytest.mark.parametrize("trailer", [bytes(8), gzip.compress(LOG)[-8:] + b"not a gzip member"], ids=["CRC", "garbage"])
def test_gzip_with_invalid_trailer_is_rejected(log_reader, trailer):
    with pytest.raises(UserError, match="is corrupt"):
        log_reader(gzip.compress(LOG)[:-8] + trailer)


def test_zip_is_read_from_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[build_zip({"a": LOG})]).start()
    assert read_path(pipe).get_rows() == build_expected_rows(HITS)


def test_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(gzip.compress(LOG)))))
    assert read_path(Path("-")).get_rows() == build_expected_rows(HITS)


def test_error_names_the_missing_file(tmp_path):
    with pytest.raises(UserError, match=r"Cannot read .*nothing\.log"):
        read_path(tmp_path / "nothing.log")


@pytest.mark.parametrize("share", [0.1, 0.67, 0.9])
@pytest.mark.parametrize(("in_tar", "in_gzip"), [(False, True), (True, True), (True, False)])
def test_truncated_file_gives_every_complete_line(log_reader, tmp_path, in_tar, in_gzip, share):
    content = build_tar({"a": LOG}) if in_tar else LOG
    content = gzip.compress(content) if in_gzip else content
    data = content[: int(len(content) * share)]
    available_text = zlib.decompressobj(wbits=31).decompress(data) if in_gzip else data
    assert log_reader(data).get_rows() == build_expected_rows(
        HITS[: available_text[available_text.index(LOG[:50]) :].count(b"\n")]
    )
    for input_file in iter_input_files([("a", tmp_path / "access.log")]):
        list((text := TextReader(input_file)).iter_lines(limits.MAX_LINE_LENGTH))
        assert text.is_truncated


@pytest.mark.parametrize(
    "compress", [*COMPRESSORS, lambda log: build_zip({"a": log}), lambda log: build_tar({"a": log})]
)
def test_corruption_raises_user_error_or_loses_lines(log_reader, compress):
    rng, content = random.Random(0), compress(LOG[:9_000])
    for _ in range(15):
        data = bytearray(content[: rng.choice([len(content), rng.randrange(len(content))])] + b"\0")
        data[rng.choice([rng.randrange(len(data)), -rng.randint(1, min(80, len(data)))])] ^= 0xFF
        try:
            assert len(log_reader(bytes(data)).requests) <= LOG[:9_000].count(b"\n") + 1
        except UserError as error:
            assert "access.log" in str(error)


def test_decompression_bomb_is_rejected(log_reader, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 10**6)
    with pytest.raises(UserError, match="times its size"):
        log_reader(gzip.compress(gzip.compress(bytes(10**7))))


def test_deep_nesting_is_rejected(log_reader):
    data = LOG[:999]
    for _ in range(limits.MAX_ARCHIVE_DEPTH + 1):
        data = gzip.compress(data)
    with pytest.raises(UserError, match="layers deep"):
        log_reader(data)


def test_too_many_archive_entries_are_rejected(log_reader, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ARCHIVE_MEMBERS", 3)
    with pytest.raises(UserError, match="archive entries"):
        log_reader(build_zip(dict.fromkeys("abcd", b"")))


def test_office_document_is_not_extracted_as_a_zip(log_reader):
    assert "Save its table as CSV" in log_reader(build_zip({"[Content_Types].xml": b"", "xl/a.xml": b""})).rejections[0]


def test_file_with_long_preamble_is_rejected(log_reader, small_chunks, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PREAMBLE_LENGTH", 5_000)
    assert "access.log is not an access log" in log_reader(b"words\n" * 9_000 + LOG).rejections[0]
    assert log_reader(bytes(90_000) + LOG[:4_000]).rejections == []


@pytest.mark.parametrize("text", ["a b\nc\n", "a  b \r\n\r\nc", "\ufeffa\tb\rc\r"])
def test_sequences_are_split_at_any_whitespace(tmp_path, text):
    (path := tmp_path / "a.seq").write_bytes(gzip.compress(text.encode()))
    for input_file in iter_input_files([("a.seq", path)]):
        assert read_sequences(TextReader(input_file)).views.rows() == [("a", True), ("b", False), ("c", True)]


def test_long_sequence_retains_every_page(tmp_path, small_chunks):
    (path := tmp_path / "a.seq").write_text("news sports " * 20_000)
    for input_file in iter_input_files([("a.seq", path)]):
        assert read_sequences(TextReader(input_file)).views["page"].to_list() == ["news", "sports"] * 20_000


def write_parquet(columns):
    pl.DataFrame(columns).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def test_parquet_is_read_in_batches(log_reader, monkeypatch):
    monkeypatch.setattr(streams, "PARQUET_BATCH_ROWS", 7)
    fields = ("time", "client", "method", "url", "status", "referrer", "agent")
    columns = {field: [getattr(hit, field) for hit in HITS[:30]] for field in fields}
    columns["url"] = [url.encode() for url in columns["url"]]
    assert log_reader(gzip.compress(write_parquet(columns))).get_rows() == build_expected_rows(HITS[:30])


def test_parquet_may_have_binary_columns(log_reader):
    columns = {"visitor_id": [b"\xff\x01", b"\xff\x02"], "time": [1792884617] * 2, "url": ["/a"] * 2}
    assert len(set(log_reader(write_parquet(columns | {"trace": [[b"\xff"]] * 2})).get_column("person"))) == 2


def test_cloudfront_parquet_is_unescaped(log_reader):
    columns = {"date": "2026-10-24", "time": "23:30:17", "x_edge_location": "FRA56-P1", "c_ip": "192.0.2.7"}
    assert log_reader(write_parquet(columns | {"cs_uri_stem": "/caf%25C3%25A9"})).get_column("url") == ["/caf%C3%A9"]


@pytest.mark.parametrize(
    "content", [b"PAR1" + bytes(99), build_zip({"xl/workbook.xml": b"<"})], ids=["Parquet", "xlsx"]
)
def test_corrupt_binary_table_is_rejected(log_reader, content):
    with pytest.raises(UserError, match=r"access\.log is corrupt"):
        log_reader(content)


def test_sheet_with_a_distant_cell_is_rejected(log_reader):
    sheet = b'<row r="1"><c r="A1"><v>1</v></c></row><row r="1048576"><c r="XFD1048576" t="n"><v>1</v></c></row>'
    with pytest.raises(UserError, match="spans over 50,000,000 cells"):
        log_reader(build_zip({"xl/workbook.xml": b"", "xl/worksheets/sheet1.xml": sheet}))
