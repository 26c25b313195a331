"""A site's data-quality notes, and which notes and suggested rules its owners have dismissed."""

import hashlib
from datetime import date

from apps.sites.models import Site
from webmine.core.classification.rules import Rules
from webmine.core.classification.site_settings import InferredSiteSettings
from webmine.core.sessions.quality import QualityNote, assess_quality

DISMISSAL_KEY_LENGTH = 32


def load_quality_notes(site: Site, since: date | None = None, until: date | None = None) -> list[QualityNote]:
    daily_counts = dict(site.days.values_list("day", "audience"))
    site_settings = InferredSiteSettings.from_mapping(site.inferred_settings)
    return assess_quality(daily_counts, site_settings, Rules.from_mapping(site.rules), since, until)


def compute_dismissal_key(*identity: object) -> str:
    """`identity` leaves out counts, so that the key does not change with them."""
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:DISMISSAL_KEY_LENGTH]


def compute_note_key(note: QualityNote) -> str:
    """A new gap in the logs has a new key, so it is shown even if an earlier gap was dismissed."""
    day = note.ranges[-1].first if note.kind in ("missing_days", "incomplete_period") and note.ranges else None
    return compute_dismissal_key(note.kind, note.change_day or day)


def load_dismissed_keys(site: Site) -> set[str]:
    return set(site.dismissed_advice.values_list("key", flat=True))
