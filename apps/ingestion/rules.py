"""Reading and changing a site's rules. A change takes effect when its job has rebuilt the sessions."""

from uuid import uuid4

from apps.ingestion.tasks import apply_rules
from apps.jobs.dispatch import enqueue
from apps.jobs.models import Job
from apps.sites.models import Site
from webmine.core.classification.rules import Rules


def get_latest_rules(site: Site) -> Rules:
    """Return the rules that were saved last, even if their job has not finished. Base each change on these."""
    job = site.jobs.filter(task=apply_rules.name).exclude(state=Job.State.FAILED).order_by("pk").last()
    return Rules.from_mapping(job.arguments["rules"] if job and job.active else Site.objects.get(pk=site.pk).rules)


def change_rules(site: Site, rules: Rules) -> Job | None:
    """Return a job that applies `rules`, or None if they equal the latest rules."""
    if rules == get_latest_rules(site):
        return None
    # `change` is unique so that `enqueue` never reuses an earlier job with equal rules: the last change must win.
    return enqueue(apply_rules, site, rules=rules.to_dict(), change=uuid4().hex)
