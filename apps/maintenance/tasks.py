"""Upgrading the sites whose data an earlier release stored: redacting it, and rebuilding their sessions.

Every command imports this module, so the modules that need Polars are imported inside the task.
"""

from django.db.models import QuerySet

from apps.jobs.dispatch import enqueue, run_inline
from apps.jobs.models import Job
from apps.jobs.registry import task
from apps.sites.models import Site
from apps.storage.locks import lock_site
from webmine.core.classification import CLASSIFIER_VERSION


@task(queue="slow")
def upgrade_sessions(job: Job) -> None:
    from apps.ingestion.rebuild import rebuild_all_days
    from apps.maintenance.redaction import redact_stored_data

    site = job.site
    with lock_site(site):
        if site.classifier_version < CLASSIFIER_VERSION:
            redact_stored_data(site)
            rebuild_all_days(site, job)
            site.classifier_version = CLASSIFIER_VERSION


def enqueue_upgrades() -> None:
    """Enqueue a job for each outdated site. Until it is done, the site's pages show the earlier sessions."""
    for site in _get_outdated_sites():
        enqueue(upgrade_sessions, site)


def upgrade_site(name: str) -> None:
    """Upgrade the site called `name` in this process, if it exists and is outdated."""
    for site in _get_outdated_sites().filter(name=name.strip()):
        run_inline(upgrade_sessions, site)


def _get_outdated_sites() -> QuerySet[Site]:
    return Site.objects.filter(classifier_version__lt=CLASSIFIER_VERSION)
