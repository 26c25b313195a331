"""Stored results, and the profiles that outlive them."""

import hashlib
import json

from django.contrib.postgres.fields import ArrayField
from django.db import models

from apps.jobs.models import Job
from apps.sites.models import Site
from webmine.charts.colours import get_series_colour
from webmine.core.base import limits
from webmine.core.profiles.parameters import ProfileParameters

MAX_RESULT_NAME_LENGTH = 100


class ResultManager(models.Manager["Result"]):
    def get_queryset(self) -> models.QuerySet[Result]:
        """`blocks` can be megabytes, so it loads on first access."""
        return super().get_queryset().defer("blocks")


class Result(models.Model):
    """The output of one analysis for one segment and set of parameters. A saved run is a pinned result."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="results")
    analysis = models.CharField(max_length=20)
    segment = models.JSONField(default=dict)
    parameters = models.JSONField(default=dict)
    key = models.CharField(max_length=64, blank=True, help_text="Digest of the inputs and of their versions.")
    data_version = models.PositiveIntegerField(null=True, help_text="Null until the result is computed.")
    assignments_version = models.CharField(max_length=64, blank=True, help_text="Blank unless it filters by profile.")
    metadata = models.JSONField(default=dict)
    blocks = ArrayField(models.BinaryField(), default=list, help_text="Parquet blocks.")
    is_pinned = models.BooleanField(default=False, help_text="An unpinned result is deleted once it is stale.")
    name = models.CharField(max_length=MAX_RESULT_NAME_LENGTH, blank=True)
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")
    former_id = models.PositiveBigIntegerField(null=True, help_text="Its id in URLs of storage format 1.")
    created = models.DateTimeField(auto_now_add=True)

    objects = ResultManager()

    class Meta:
        ordering = ["-pk"]
        indexes = [models.Index(fields=["site", "key"], name="result_by_key")]

    def __str__(self) -> str:
        return self.name or (f"Run {self.pk}" if self.is_pinned else "Suggested settings")

    @property
    def is_computed(self) -> bool:
        return self.data_version is not None

    @property
    def is_stale(self) -> bool:
        """Whether its segment may now select other sessions, after an import or a change to the profiles."""
        if self.data_version != self.site.data_version:
            return True
        return bool(self.assignments_version) and self.assignments_version != get_assignments_version(self.site)


class RefreshState(models.Model):
    """The versions for which a site's default results were last enqueued."""

    site = models.OneToOneField(Site, models.CASCADE, related_name="refresh_state")
    data_version = models.PositiveIntegerField()
    algorithm_version = models.CharField(max_length=64)

    def __str__(self) -> str:
        return f"Refresh state of {self.site}"


class ProfileStream(models.Model):
    """The immune network that the next run continues. Its row lock lets one run at a time number the profiles."""

    site = models.OneToOneField(Site, models.CASCADE, related_name="+")
    state = models.BinaryField(default=b"", help_text="The network at the watermark.")

    def __str__(self) -> str:
        return f"Profile stream of {self.site}"


class ProfileSettings(models.Model):
    """The mining parameters that the owner chose. A site without a row uses the defaults."""

    site = models.OneToOneField(Site, models.CASCADE, related_name="+")
    parameters = models.JSONField()

    def __str__(self) -> str:
        return f"Profile settings of {self.site}"


class Profile(models.Model):
    """A type of session. The row outlives the runs that find it, so a profile that returns has its name again."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="profiles")
    number = models.PositiveIntegerField()
    name = models.CharField(max_length=limits.MAX_PROFILE_NAME_LENGTH)
    is_named = models.BooleanField(default=False, help_text="The owner named it, so no run removes it.")
    generated_name = models.CharField(
        max_length=limits.MAX_PROFILE_NAME_LENGTH, blank=True, help_text="The name that the owner’s replaced."
    )
    colour = models.PositiveSmallIntegerField()
    hidden = models.BooleanField(default=False)
    merged_into = models.ForeignKey("self", models.SET_NULL, null=True, related_name="merged_profiles")
    signature = models.JSONField(help_text="What a later run matches it by.")
    current = models.BooleanField(default=False, help_text="The last run with the site's parameters found it.")

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["site", "number"], name="unique_profile_number")]

    def __str__(self) -> str:
        return self.name

    @property
    def css_colour(self) -> str:
        return get_series_colour(self.colour)

    @property
    def merge_target(self) -> Profile:
        """The profile that it counts as. Merges are stored flat, so one step is enough."""
        return self.merged_into or self


def get_profile_parameters(site: Site) -> ProfileParameters:
    stored = ProfileSettings.objects.filter(site=site).values_list("parameters", flat=True).first()
    return ProfileParameters.from_mapping(stored or {})


def get_assignments_version(site: Site) -> str:
    """Digest of what, besides the sessions and the algorithm, decides which profile a session belongs to."""
    merges = list(site.profiles.exclude(merged_into=None).values_list("number", "merged_into__number"))
    return compute_digest([get_profile_parameters(site).to_dict(), merges])


def compute_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
