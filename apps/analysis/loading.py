"""The sessions of a period, with encoded text attributes, from the cache."""

from datetime import date

from apps.analysis.cache import cached
from apps.sites.models import Site
from apps.storage.loading import group_sessions, read_sessions
from webmine.core.classification.rules import Rules
from webmine.core.sessions.dataset import Sessions


@cached
def load_period(site: Site, since: date | None, until: date | None, by: str) -> Sessions:
    """`by` is a `Segment.by`. If an import has ended since `site` was read, `site` is refreshed to its version."""
    if by == "page":
        return read_sessions(site, since, until)
    return group_sessions(load_period(site, since, until, "page"), by, Rules.from_mapping(site.rules))
