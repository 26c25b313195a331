"""Reading files as an import does but without a database, and building archives."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from collections import Counter
from compression import zstd
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from webmine.core.base.outcomes import LineCounts
from webmine.core.logs import hashing
from webmine.core.logs.files import iter_input_files
from webmine.core.logs.options import ParserOptions
from webmine.core.logs.reader import NotALogError, read_log
from webmine.core.logs.requests import prepare_for_storage
from webmine.core.logs.text import TextReader

KEY = b"key"
CASES = Path(__file__).with_name("cases")
COMPRESSORS = (gzip.compress, bz2.compress, lzma.compress, zstd.compress)


@dataclass
class ReadResult:
    requests: pl.DataFrame = None
    line_counts: LineCounts = field(default_factory=LineCounts)
    format_counts: Counter = field(default_factory=Counter)
    rejections: list = field(default_factory=list)

    def get_column(self, name):
        return self.requests.sort("time")[name].to_list()

    def get_unordered_contents(self):
        return Counter(self.requests.iter_rows()), self.line_counts, self.format_counts, self.rejections

    def get_rows(self, missing_fields=()):
        """Return the requests in time order, in the shape of `build_expected_rows`."""
        names = ["time", "address", "method", "url", "status", "referrer", "agent"]
        return self.requests.sort("time").select(name for name in names if name not in missing_fields).rows()


def hash_address(client):
    return hashing.hash_addresses(pl.Series([client]), KEY).item()


def build_expected_rows(hits, missing_fields=()):
    def build_row(hit):
        headers = [getattr(hit, name) for name in ("referrer", "agent") if name not in missing_fields]
        return hit.time, hash_address(hit.client), hit.method, hit.url, hit.status, *headers

    return [build_row(hit) for hit in hits]


def read_path(path, ranges=(), **options):
    result, parsed = ReadResult(), []
    for input_file in iter_input_files([(path.name, path)]):
        try:
            chunks = list(read_log(TextReader(input_file), ParserOptions(**options)))
        except NotALogError as error:
            result.rejections.append(str(error))
            continue
        for chunk in chunks:
            parsed += chunk.requests
            result.line_counts.merge(chunk.line_counts)
            result.format_counts += chunk.format_counts
    result.requests = prepare_for_storage(pl.concat(parsed, how="diagonal"), KEY, ranges) if parsed else pl.DataFrame()
    return result


def join_lines(lines):
    return "".join(f"{line}\n" for line in lines)


def build_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()
