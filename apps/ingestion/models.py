"""Imports, their files and checkpoints, daily summaries, watched directories, retention and dismissed advice."""

import hashlib
import json
from collections import Counter
from datetime import date, timedelta
from typing import Any, NamedTuple

from django.db import models
from django.urls import reverse
from django.utils import timezone

from apps.jobs.models import Job
from apps.sites.models import Site
from webmine.core.base.outcomes import LineCounts, Outcome, Reason


class ReasonLines(NamedTuple):
    label: str
    line_count: int
    samples: list[str]


class OutcomeLines(NamedTuple):
    outcome: Outcome
    line_count: int
    reasons: list[ReasonLines]


class LineCountsModel(models.Model):
    """A model with `LineCounts`: the number of log lines, and sample lines, by the name of their `Reason`."""

    reasons = models.JSONField(default=dict)
    samples = models.JSONField(default=dict)

    class Meta:
        abstract = True

    @property
    def line_counts(self) -> LineCounts:
        return LineCounts(Counter(self.reasons), dict(self.samples))

    @line_counts.setter
    def line_counts(self, line_counts: LineCounts) -> None:
        self.reasons, self.samples = dict(line_counts.by_reason), line_counts.samples

    @property
    def line_count(self) -> int:
        return sum(self.reasons.values())

    def list_outcomes(self) -> list[OutcomeLines]:
        """Return every `Outcome` in order, each with those of its reasons that occurred."""
        line_counts = self.line_counts
        return [
            OutcomeLines(outcome, line_counts.count_outcome(outcome), self._list_reasons(outcome))
            for outcome in Outcome
        ]

    def _list_reasons(self, outcome: Outcome) -> list[ReasonLines]:
        return [
            ReasonLines(reason.label, self.reasons[reason.name], self.samples.get(reason.name, []))
            for reason in Reason
            if reason.outcome is outcome and reason.name in self.reasons
        ]


class Import(LineCountsModel):
    """One import of files into a site. Its line counts are the sum of those of its files."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="imports")
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")
    created = models.DateTimeField(auto_now_add=True)
    stored = models.DateTimeField(null=True, help_text="Set in the transaction that stores its requests.")

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"Import {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("imports:import", args=[self.site_id, self.pk])

    def get_summary(self) -> dict[str, int]:
        """Return the import's line counts, in total and by outcome, and the site's current session and page counts."""
        return {
            "lines": self.line_count,
            **{outcome.value: self.line_counts.count_outcome(outcome) for outcome in Outcome},
            "sessions": self.site.session_count,
            "pages": self.site.page_count,
        }


class ImportFile(LineCountsModel):
    """One file of an import. `first` and `last` are the times of its earliest and latest request."""

    log_import = models.ForeignKey(Import, models.CASCADE, related_name="files")
    name = models.TextField()
    format = models.TextField(blank=True, help_text="Empty if the file contains no request.")
    note = models.TextField(blank=True, help_text="A warning for the owner, such as why the file was skipped.")
    first = models.DateTimeField(null=True)
    last = models.DateTimeField(null=True)
    digest = models.CharField(max_length=64, blank=True, help_text="The SHA-256 digest of a sequence file.")

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.name


class DailySummary(models.Model):
    """Aggregates and classification results of one day's requests. All of it can be recomputed from the requests."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="days")
    day = models.DateField()
    visits = models.BinaryField(help_text="A block with the activity of each visitor.")
    statistics = models.BinaryField(help_text="A block of counts from which site settings are inferred.")
    visitor_labels = models.BinaryField(default=b"", help_text="A block with the label of each excluded visitor.")
    audience = models.JSONField(default=dict, help_text="Visitor counts for data-quality notes.")
    line_counts = models.JSONField(default=list, help_text="Rows of file id, reason and line count.")
    digest = models.CharField(max_length=64, blank=True, help_text="A digest of the classifier inputs from other days.")
    # The frames of `webmine.core.rollups.daily.Rollups`. One that has no rows is stored as no bytes.
    rollup_totals = models.BinaryField(default=b"", help_text="A block of requests by client and status.")
    rollup_urls = models.BinaryField(default=b"", help_text="A block of requests by client, status and URL.")
    rollup_latencies = models.BinaryField(default=b"", help_text="A block with a histogram of response times.")
    rollup_logins = models.BinaryField(default=b"", help_text="A block of posts to log-in forms.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["site", "day"], name="one_day")]

    def __str__(self) -> str:
        return str(self.day)


class Checkpoint(models.Model):
    """How much of a local file an import has read. The file is identified by its decompressed content."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="checkpoints")
    log_import = models.ForeignKey(Import, models.SET_NULL, null=True, related_name="checkpoints")
    head_digest = models.CharField(max_length=64, db_index=True, help_text="Of the first bytes; empty if too short.")
    size = models.BigIntegerField()
    checksum = models.BigIntegerField(help_text="The CRC-32 of the first `size` bytes.")
    settings_digest = models.CharField(max_length=64)
    is_watched = models.BooleanField()
    is_resumable = models.BooleanField(help_text="Whether parsing can start at any line.")
    is_undone = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"{self.size} bytes"


def compute_settings_digest(site: Site, parser_options: dict[str, Any] | None = None) -> str:
    """Return a digest of the settings that decide how lines are stored. `parser_options` overrides the site's."""
    options = {name: value for name, value in (parser_options or site.parser_options).items() if value}
    ranges = sorted(address for address in site.rules.get("excluded_addresses", ()) if "/" in address)
    return hashlib.sha256(json.dumps([options, ranges], sort_keys=True).encode()).hexdigest()


class WatchedDirectory(models.Model):
    """A directory whose new and modified files are imported automatically."""

    site = models.OneToOneField(Site, models.CASCADE, related_name="watch")
    path = models.TextField()
    fingerprints = models.JSONField(default=list, help_text="The fingerprint of each file at its last import.")
    is_recursive = models.BooleanField(default=False)
    settings_digest = models.CharField(max_length=64, blank=True, help_text="At the last import.")
    skipped_files = models.JSONField(default=dict, help_text="Why a file is not an access log, by fingerprint.")
    skipped_directories = models.JSONField(default=list)
    checked = models.DateTimeField(null=True)
    error = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.path


class Retention(models.Model):
    """A site's retention period. A site without a row retains all data."""

    site = models.OneToOneField(Site, models.CASCADE, related_name="retention")
    days = models.PositiveIntegerField(help_text="Whole days (UTC) before today.")

    def __str__(self) -> str:
        return f"{self.days} days"

    @property
    def first_day(self) -> date:
        return timezone.now().date() - timedelta(days=self.days)


def get_first_retained_day(site: Site) -> date:
    """Return `date.min` if `site` has no retention period."""
    retention = Retention.objects.filter(site=site).first()
    return retention.first_day if retention else date.min


class Dismissal(models.Model):
    """A suggested rule or a data-quality note that an owner has dismissed from the overview."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="dismissed_advice")
    key = models.CharField(max_length=32, help_text="A hash of the suggestion or the note.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["site", "key"], name="one_dismissal_of_advice")]

    def __str__(self) -> str:
        return self.key
