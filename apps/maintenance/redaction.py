"""Applying the current redaction to the data that an earlier release stored. Each step is idempotent."""

import re
from collections.abc import Iterable
from typing import Any

import polars as pl

from apps.analysis.analyses import PROFILES
from apps.analysis.models import Profile, ProfileStream, Result
from apps.ingestion.deduplication import redact_legacy_requests
from apps.ingestion.line_counts import save_line_counts
from apps.ingestion.models import ImportFile
from apps.sites.models import Site
from apps.trails.analyses import TRAILS
from webmine.core.base.blocks import pack_block, unpack_blocks
from webmine.core.base.outcomes import Outcome, Reason
from webmine.core.base.routes import ROUTE_SEPARATOR
from webmine.core.logs.line_redaction import redact_line
from webmine.core.logs.redaction import redact_urls
from webmine.core.profiles.result import CELL_SCHEMA
from webmine.core.trails.result import NODE_SCHEMA


def redact_stored_data(site: Site) -> None:
    """Redact all that a rebuild does not replace. Call this inside `lock_site(site)`, and then rebuild all days."""
    redact_legacy_requests(site)
    _redact_samples(site)
    _redact_results(site)


def _redact_samples(site: Site) -> None:
    """Samples of requests are dropped, as the rebuild takes new ones."""
    files = list(ImportFile.objects.filter(log_import__site=site))
    for file in files:
        file.samples = {
            name: [redact_line(line, Reason[name] is Reason.HEADING) for line in lines]
            for name, lines in file.samples.items()
            if Reason[name].outcome in (Outcome.UNREADABLE, Outcome.COMMENTS)
        }
    save_line_counts(files)


def _redact_results(site: Site) -> None:
    """Redact trail runs, profile runs and profiles. Other results cannot be saved, and are deleted."""
    key = bytes(site.key)
    # The lock waits for a miner that is reading the unredacted sessions.
    list(ProfileStream.objects.select_for_update().filter(site=site).only("pk"))
    site.results.exclude(analysis__in=[TRAILS.name, PROFILES.name]).delete()
    computed_results = site.results.exclude(data_version=None)
    for result in computed_results.filter(analysis=TRAILS.name).iterator():
        _redact_trail_result(result, key)
    profile_results = computed_results.filter(analysis=PROFILES.name)
    snapshots = [snapshot for result in profile_results.all() for snapshot in result.metadata["profiles"]]
    for profile in site.profiles.all():
        _redact_profile(profile, [snapshot for snapshot in snapshots if snapshot["number"] == profile.number], key)
    for result in profile_results.iterator():
        _redact_profile_result(result, key)


def _redact_trail_result(result: Result, key: bytes) -> None:
    nodes = unpack_blocks(result.blocks, NODE_SCHEMA)
    result.blocks = [pack_block(nodes.with_columns(redact_urls(nodes["page"], key)))]
    result.save(update_fields=["blocks"])


def _redact_profile_result(result: Result, key: bytes) -> None:
    cells, snapshots = unpack_blocks(result.blocks[1:], CELL_SCHEMA), result.metadata["profiles"]
    pages = {*cells["route"].explode().drop_nulls().unique(), *(page for row in snapshots for page in row["route"])}
    if replacements := {page: name for page, name in _map_pages(pages, key).items() if page != name}:
        result.blocks[1] = pack_block(cells.with_columns(pl.col("route").list.eval(pl.element().replace(replacements))))
        for snapshot in snapshots:
            snapshot["route"] = [replacements.get(page, page) for page in snapshot["route"]]
        result.save(update_fields=["blocks", "metadata"])


def _redact_profile(profile: Profile, snapshots: list[dict[str, Any]], key: bytes) -> None:
    steps = [(step.split(ROUTE_SEPARATOR), weight) for step, weight in profile.signature["steps"].items()]
    routes = [*(pages for pages, _ in steps), *(snapshot["route"] for snapshot in snapshots)]
    names = _map_pages({page for route in routes for page in route}, key)
    profile.signature["steps"] = {
        ROUTE_SEPARATOR.join(names[page] for page in pages): weight for pages, weight in steps
    }
    if _contains_secret(profile.name, names, key):
        profile.name = f"Profile {profile.number}"
    if _contains_secret(profile.generated_name, names, key):
        profile.generated_name = ""
    profile.save(update_fields=["signature", "name", "generated_name"])


def _contains_secret(profile_name: str, names: dict[str, str], key: bytes) -> bool:
    """A generated name consists of path segments, with spaces for their hyphens."""
    path = "/" + profile_name.replace(" ", "-")
    removed_words = {word for page, name in names.items() for word in _split_words(page) - _split_words(name)}
    return bool(removed_words & _split_words(profile_name)) or _map_pages([path], key)[path] != path


def _split_words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]{4,}", text.lower()))


def _map_pages(pages: Iterable[str], key: bytes) -> dict[str, str]:
    """Return the redacted name of each page."""
    originals = pl.Series(list(pages), dtype=pl.String)
    return dict(zip(originals, redact_urls(originals, key), strict=True))
