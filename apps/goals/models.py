"""Goals: the steps that count as a conversion on a site."""

from django.db import models

from apps.sites.models import MAX_NAME_LENGTH, Site


class Goal(models.Model):
    site = models.ForeignKey(Site, models.CASCADE, related_name="goals")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    steps = models.TextField(help_text="In the syntax of `parse_steps`. A goal with several steps is a funnel.")

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["site", "name"], name="one_goal_to_a_name")]

    def __str__(self) -> str:
        return self.name
