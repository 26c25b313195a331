"""Undoing an import, which leaves the site as if only its other imports had run."""

from datetime import date

import polars as pl

from apps.ingestion.line_counts import save_line_counts
from apps.ingestion.models import Import, ImportFile
from apps.ingestion.rebuild import rebuild_sessions
from apps.jobs.models import Job
from apps.storage.models import RequestBlock
from apps.storage.writing import delete_session_blocks
from webmine.core.base.blocks import pack_block, unpack_blocks
from webmine.core.base.outcomes import Reason
from webmine.core.logs.requests import REQUEST_SCHEMA

DUPLICATE = Reason.DUPLICATE.name


def delete_import(log_import: Import, job: Job) -> None:
    """Delete `log_import` and rebuild the sessions that it affected. Call this inside `lock_site(log_import.site)`."""
    site = log_import.site
    changed_days, has_deleted_sequences = _release_requests(log_import), _release_sequences(log_import)
    log_import.delete()
    if changed_days or has_deleted_sequences:
        rebuild_sessions(site, changed_days, job)


def _release_requests(log_import: Import) -> set[date]:
    """Remove `log_import` from all `import_ids`. Return the days of the blocks where it was the first."""
    blocks = log_import.site.request_blocks.filter(import_ids__contains=[log_import.pk])
    changed_days = set(blocks.filter(import_ids__0=log_import.pk).values_list("day", flat=True))
    blocks.filter(import_ids=[log_import.pk]).delete()
    for block in list(blocks.defer("data").order_by("day")):
        was_first = block.import_ids[0] == log_import.pk
        block.import_ids = [pk for pk in block.import_ids if pk != log_import.pk]
        if was_first:
            _reassign_requests(block)
        block.save()
    return changed_days


def _reassign_requests(block: RequestBlock) -> None:
    """Assign the requests of `block` to the files of its first import, which counted them as duplicates until now.

    A file takes at most as many requests as it has duplicates, preferably from within its own time range.
    """
    files = list(ImportFile.objects.filter(log_import=block.import_ids[0], digest="", reasons__has_key=DUPLICATE))
    requests = unpack_blocks([block.data], REQUEST_SCHEMA).with_columns(file=pl.lit(None, pl.UInt32))
    range_conditions = [(file, pl.col("time").is_between(file.first, file.last)) for file in files]
    for file, condition in [*range_conditions, *((file, pl.lit(True)) for file in files)]:
        is_candidate = condition & pl.col("file").is_null()
        mask = requests.select(is_candidate & (is_candidate.cum_sum() <= file.reasons[DUPLICATE])).to_series()
        file.reasons[DUPLICATE] -= int(mask.sum())
        requests = requests.with_columns(file=pl.when(mask).then(pl.lit(file.pk, pl.UInt32)).otherwise("file"))
    for file in files:
        file.reasons = dict(+file.line_counts.by_reason)  # drops zero counts
    save_line_counts(files)
    block.data = pack_block(requests)


def _release_sequences(log_import: Import) -> bool:
    """Delete the sessions of sequence files that no other import contains. Return whether there were any."""
    has_deleted = False
    for file in log_import.files.filter(reasons__has_key=Reason.VIEW.name).exclude(digest=""):
        copies = ImportFile.objects.filter(log_import__site=log_import.site, digest=file.digest)
        if successor := copies.exclude(log_import=log_import).first():
            successor.reasons[Reason.VIEW.name] = successor.reasons.pop(DUPLICATE)
            save_line_counts([successor])
        else:
            delete_session_blocks(log_import.site, log_import.site.session_blocks.filter(digest=file.digest))
            has_deleted = True
    return has_deleted
