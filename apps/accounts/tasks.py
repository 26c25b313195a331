"""Periodic deletion of expired links, login attempts, form submissions and login sessions."""

from datetime import timedelta

from django.contrib.sessions.backends.db import SessionStore
from django.utils import timezone

from apps.accounts.models import Invitation, Submission
from apps.accounts.throttle import delete_expired_attempts
from apps.sites.models import ShareLink

SUBMISSION_LIFETIME = timedelta(hours=1)


def delete_expired_records() -> None:
    Invitation.objects.filter(expires__lte=timezone.now()).delete()
    ShareLink.objects.filter(expires__lte=timezone.now()).delete()
    Submission.objects.filter(created__lt=timezone.now() - SUBMISSION_LIFETIME).delete()
    delete_expired_attempts()
    SessionStore.clear_expired()
