"""Reading `.seq` files, which have one session per line and spaces between its pages."""

import hashlib
import re
from dataclasses import dataclass

import polars as pl

from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.base.outcomes import LineCounts, Reason
from webmine.core.logs.reader import NotALogError
from webmine.core.logs.text import TextReader


@dataclass(frozen=True)
class SequenceFile:
    views: pl.DataFrame  # `page`, and `first`, which is true for the first view of a session
    digest: str  # of the sessions, independent of compression and line endings
    line_counts: LineCounts


def is_sequence_file(name: str) -> bool:
    return re.search(r"\.seq(?![a-z])", name.rpartition("/")[2], re.IGNORECASE) is not None


def read_sequences(text: TextReader) -> SequenceFile:
    line_counts, digest, frames = LineCounts(), hashlib.sha256(), []
    for lines in text.iter_lines(limits.MAX_SEQUENCE_LENGTH):
        if (lines.str.len_bytes() > limits.MAX_SEQUENCE_LENGTH).any():
            raise NotALogError(text.input_file.name, f"it has a line of over {limits.MAX_SEQUENCE_LENGTH:,} bytes")
        if lines.str.contains(r"[\x01-\x08\x0e-\x19]").any():
            raise NotALogError(text.input_file.name, "it is not text")
        sessions = lines.str.extract_all(r"\S+")
        sessions = sessions.filter(sessions.list.len() > 0)
        digest.update((sessions.list.join(" ") + "\n").str.join().item().encode())
        views = sessions.to_frame("page").with_row_index("session").explode("page")
        frames.append(views.select(pl.col("page").cast(pl.Categorical), first=pl.col("session").is_first_distinct()))
        line_counts.add(Reason.BLANK.name, len(lines) - len(sessions))
        line_counts.add(Reason.VIEW.name, len(views))
        if line_counts.by_reason[Reason.VIEW.name] > limits.MAX_SEQUENCE_VIEWS:
            raise UserError(f"{text.input_file.name} has over {limits.MAX_SEQUENCE_VIEWS:,} views. Split it.")
    return SequenceFile(pl.concat(frames), digest.hexdigest(), line_counts)
