"""The findings that the owner has dismissed, and the dates that they have marked."""

from django.db import models

from apps.sites.models import Site
from webmine.core.base import limits


class Dismissal(models.Model):
    site = models.ForeignKey(Site, models.CASCADE, related_name="dismissals")
    key = models.CharField(
        max_length=16, help_text="The key of a finding, or of one URL of a finding that groups several."
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["site", "key"], name="one_dismissal")]

    def __str__(self) -> str:
        return self.key


class MarkedDate(models.Model):
    """A day on which something changed, such as “new checkout”."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="marked_dates")
    day = models.DateField()
    name = models.CharField(max_length=limits.MAX_MARKED_DATE_NAME_LENGTH)

    class Meta:
        ordering = ["-day", "name"]
        constraints = [models.UniqueConstraint(fields=["site", "day", "name"], name="one_marked_date")]

    def __str__(self) -> str:
        return self.name
