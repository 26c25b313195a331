"""Scheduling and sending the weekly summary."""

import re
from datetime import date, datetime, timedelta

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db.models import Q
from django.utils import timezone

from apps.jobs.dispatch import enqueue
from apps.jobs.models import Job
from apps.jobs.registry import task
from apps.reports.models import MailServer, Subscription
from apps.sites.models import Site
from webmine.core.base import limits
from webmine.core.base.errors import UserError

WEEK = timedelta(days=7)
LAST_DAY_OFFSET = timedelta(days=6)
MAX_WAIT_FOR_LOGS = timedelta(days=2)
RETRY_DELAY = timedelta(hours=1)


def get_last_week_start(today: date) -> date:
    """Return the Monday of the last complete week before `today`."""
    return today - timedelta(days=today.weekday()) - WEEK


def set_recipients(site: Site, addresses: str) -> list[str]:
    """Parse and save `addresses`. A new subscription starts with the current week; an empty list deletes it."""
    recipients = list(dict.fromkeys(re.findall(r"[^\s,;]+", addresses)))
    if len(recipients) > limits.MAX_RECIPIENTS:
        raise UserError(f"A summary goes to at most {limits.MAX_RECIPIENTS} addresses. Use a mailing list for more.")
    for recipient in recipients:
        try:
            validate_email(recipient)
        except ValidationError:
            raise UserError(f"“{recipient}” is not an e-mail address.") from None
    if recipients:
        defaults = {"recipients": recipients}
        create_defaults = {**defaults, "week": get_last_week_start(timezone.now().date())}
        Subscription.objects.update_or_create(site=site, defaults=defaults, create_defaults=create_defaults)
    else:
        Subscription.objects.filter(site=site).delete()
    return recipients


def enqueue_due_summaries(now: datetime | None = None) -> None:
    """Enqueue last week's summaries once the logs extend past that week, or on Wednesday at the latest."""
    now = now or timezone.now()
    monday = get_last_week_start(now.date())
    due_subscriptions = Subscription.objects.filter(
        Q(last_attempt=None) | Q(last_attempt__lt=now - RETRY_DELAY), week__lt=monday
    )
    if now.date() < monday + WEEK + MAX_WAIT_FOR_LOGS:
        due_subscriptions = due_subscriptions.filter(site__last_day__gte=monday + WEEK)
    if not MailServer.objects.exists():
        return
    for subscription in due_subscriptions.select_related("site"):
        Subscription.objects.filter(pk=subscription.pk).update(last_attempt=now)
        enqueue(send_summary, subscription.site, week=monday.isoformat())


@task(queue="home")  # only the dashboard's host has the key of the SMTP password
def send_summary(job: Job, week: str | None = None) -> None:
    """Send the summary of `week` (a Monday) unless it was sent, or by default of the last seven days of the logs."""
    # Imported here because the scheduler imports this module and does not need the analyses.
    from apps.analysis.periods import load_log_bounds
    from apps.reports.mail import send_summary_email

    subscriptions = Subscription.objects.filter(site=job.site)
    if week:
        subscriptions = subscriptions.filter(week__lt=week)
    if not (subscription := subscriptions.first()):
        return
    last_day = load_log_bounds(job.site)[1] or timezone.now().date()
    since = date.fromisoformat(week) if week else last_day - LAST_DAY_OFFSET
    job.report_progress(0, "Writing and sending the summary")
    refusal_message = send_summary_email(job.site, since, since + LAST_DAY_OFFSET, subscription.recipients)
    if week:
        subscriptions.update(week=since)  # also after a refusal, as a retry would mail the other recipients again
    if refusal_message:
        raise UserError(refusal_message)
