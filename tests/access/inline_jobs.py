"""Running queued jobs in the test's own process and transaction, as a worker would."""

from apps.analysis.results import Caller, current_caller
from apps.jobs.execution import attempt_job
from apps.jobs.models import Job
from apps.jobs.registry import get_task


def run_queued_jobs():
    """Return whether there were any."""
    has_run = False
    while job := Job.objects.filter(state=Job.State.QUEUED).order_by("pk").first():
        with current_caller.set(Caller.PROCESS):
            attempt_job(job, get_task(job.task))
        has_run = True
    return has_run


def fetch_page(client, url):
    """Return the response for `url` once the jobs that it enqueues have run."""
    response = client.get(url)
    while run_queued_jobs():
        response = client.get(url)
    return response
