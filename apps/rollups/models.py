"""The bots that an owner has chosen to disallow in robots.txt."""

from django.db import models
from django.db.models.functions import Lower

from apps.sites.models import Site


class RobotsRule(models.Model):
    site = models.ForeignKey(Site, models.CASCADE, related_name="robots_rules")
    bot = models.TextField()
    since = models.DateField(help_text="The first day on which the rule is expected to be in robots.txt.")

    class Meta:
        ordering = ["bot"]
        constraints = [models.UniqueConstraint("site", Lower("bot"), name="one_robots_rule_per_bot")]

    def __str__(self) -> str:
        return self.bot
