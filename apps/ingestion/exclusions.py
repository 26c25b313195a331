"""Updating the `barred` flag of stored requests, which says that the client was in an excluded range when imported.

Addresses are stored only as hashes, so a range cannot be matched against stored requests.
"""

from collections.abc import Sequence
from datetime import date
from ipaddress import ip_network
from itertools import product

import polars as pl
from django.db.models import QuerySet

from apps.ingestion.models import Import
from apps.sites.models import Site
from apps.storage.loading import read_blocks
from apps.storage.models import RequestBlock
from webmine.core.base.blocks import pack_block, unpack_blocks
from webmine.core.logs.requests import REQUEST_SCHEMA

CLIENT_SCHEMA = pl.Schema({name: REQUEST_SCHEMA[name] for name in ("address", "person", "barred")})
_CLIENT = pl.struct("address", "person").hash()


def copy_flags_to_stored_requests(log_import: Import, days: Sequence[date]) -> set[date]:
    """Give older requests on `days` the flag that their client has in `log_import`. Return the days that changed."""
    blocks = log_import.site.request_blocks.filter(day__in=days)
    clients = unpack_blocks(read_blocks(blocks.filter(import_ids=[log_import.pk]), "data"), CLIENT_SCHEMA)
    flags = clients.group_by(client=_CLIENT).agg(pl.col("barred").any())
    old_flag = pl.col("barred").fill_null(False)
    return _update_flags(
        blocks.exclude(import_ids=[log_import.pk]),
        _CLIENT.replace_strict(flags["client"], flags["barred"], default=old_flag, return_dtype=pl.Boolean),
    )


def clear_obsolete_flags(site: Site, old_ranges: Sequence[str], new_ranges: Sequence[str]) -> None:
    """Clear all flags if no address of `old_ranges` is in `new_ranges`. Without ranges, the flags are ignored."""
    old_networks, new_networks = ([ip_network(text, False) for text in texts] for texts in (old_ranges, new_ranges))
    if new_ranges and not any(old.overlaps(new) for old, new in product(old_networks, new_networks)):
        _update_flags(site.request_blocks.all(), pl.lit(False))


def _update_flags(blocks: QuerySet[RequestBlock], flag: pl.Expr) -> set[date]:
    changed_days = set()
    for pk, day in list(blocks.values_list("pk", "day")):
        queryset = RequestBlock.objects.filter(pk=pk)
        data = read_blocks(queryset, "data")
        if unpack_blocks(data, CLIENT_SCHEMA).select((flag != pl.col("barred").fill_null(False)).any()).item():
            queryset.update(data=pack_block(unpack_blocks(data, REQUEST_SCHEMA).with_columns(barred=flag)))
            changed_days.add(day)
    return changed_days
