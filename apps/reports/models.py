"""The SMTP server, and each site's note on its report and recipients of its weekly summary."""

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from apps.sites.models import Site


class MailServer(models.Model):
    """A singleton. Without it, no e-mail is sent."""

    class Security(models.TextChoices):
        STARTTLS = "starttls", "STARTTLS (usually port 587)"
        TLS = "tls", "TLS (usually port 465)"
        NONE = "none", "None, for a relay on this machine"

    host = models.CharField(max_length=253)
    port = models.PositiveIntegerField(default=587, validators=[MinValueValidator(1), MaxValueValidator(65535)])
    security = models.CharField(max_length=8, choices=Security, default=Security.STARTTLS)
    username = models.CharField("user name", max_length=254, blank=True)
    encrypted_password = models.TextField(blank=True)
    sender = models.EmailField("from address")

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class Subscription(models.Model):
    site = models.OneToOneField(Site, models.CASCADE, related_name="subscription")
    recipients = models.JSONField()
    week = models.DateField(help_text="The Monday of the last week whose summary is no longer due.")
    last_attempt = models.DateTimeField(null=True, help_text="When a summary was last enqueued.")

    def __str__(self) -> str:
        return f"Weekly summary of {self.site}"


class ReportNote(models.Model):
    """The owner's own text at the top of a site's report and weekly summary."""

    site = models.OneToOneField(Site, models.CASCADE, related_name="report_note")
    text = models.TextField()

    def __str__(self) -> str:
        return self.text
