"""Match findings with the owner's dismissals.

A finding is dismissed if its own key is stored, or a key of most of its members. A dismissal stores the key of every
member, so it lasts when a group gains or loses a few URLs.
"""

from collections.abc import Sequence

import polars as pl

from apps.findings.models import Dismissal
from apps.sites.models import Site

MemberKeys = Sequence[Sequence[str]]  # the `member_keys` of a finding


def compute_dismissed_mask(site: Site, findings: pl.DataFrame) -> pl.Series:
    stored_keys = set(site.dismissals.values_list("key", flat=True))

    def is_dismissed(key: str, member_keys: MemberKeys) -> bool:
        return key in stored_keys or 2 * sum(map(stored_keys.isdisjoint, member_keys)) < len(member_keys)

    return pl.Series([is_dismissed(*row) for row in findings.select("key", "member_keys").rows()], dtype=pl.Boolean)


def create_dismissal(site: Site, key: str, member_keys: MemberKeys) -> None:
    keys = {key, *(keys[0] for keys in member_keys)}
    Dismissal.objects.bulk_create([Dismissal(site=site, key=key) for key in keys], ignore_conflicts=True)


def delete_dismissal(site: Site, key: str, member_keys: MemberKeys) -> None:
    site.dismissals.filter(key__in={key}.union(*member_keys)).delete()
