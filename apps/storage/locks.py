"""The lock that serializes changes to a site's requests and sessions."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction

from apps.sites.models import Site
from webmine.core.base.errors import UserError

# The first key of PostgreSQL's two-key advisory locks; the second is the site's id. `webmine.infra.schema` uses 1.
SITE_LOCK_NAMESPACE = 2
# The fields of `Site` that only the holder of the lock changes.
LOCKED_FIELDS = (
    "rules",
    "inferred_settings",
    "classifier_version",
    "data_version",
    "session_count",
    "page_count",
    "first_day",
    "last_day",
)


@contextmanager
def lock_site(site: Site) -> Iterator[None]:
    """Run the block in one transaction, as the only writer of the requests and sessions of `site`.

    `site` is reloaded once the lock is held. Assign to its `LOCKED_FIELDS` in the block, but neither save nor reload
    it, and do not nest this call. The fields are saved after the block, so that the site's row is locked only just
    before the commit: readers, renames and inserts of other rows do not wait for the block.
    """
    with transaction.atomic():
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s, %s)", [SITE_LOCK_NAMESPACE, site.pk])
        try:
            site.refresh_from_db()
        except Site.DoesNotExist:
            raise UserError("The site was deleted.") from None
        yield
        site.save(update_fields=LOCKED_FIELDS)


def try_lock_site(site: Site) -> bool:
    """Take the lock of `lock_site` until the current transaction ends. Return False if another transaction has it."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_xact_lock(%s, %s)", [SITE_LOCK_NAMESPACE, site.pk])
        return bool(cursor.fetchone()[0])
