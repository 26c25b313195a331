"""Jobs and their subtasks. These rows are the source of truth: Redis carries only their ids."""

from collections.abc import Callable

from django.db import models

from apps.sites.models import Site


class Job(models.Model):
    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    site = models.ForeignKey(Site, models.CASCADE, related_name="jobs")
    task = models.CharField(max_length=200, help_text="The registered name, as in ingestion.undo_import.")
    arguments = models.JSONField(default=dict)
    queue = models.CharField(max_length=20, blank=True, help_text="Empty if the job runs inline.")
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    attempts = models.PositiveSmallIntegerField(default=0)
    progress = models.FloatField(default=0, help_text="From 0 to 1.")
    message = models.TextField(blank=True, help_text="The current stage.")
    error = models.TextField(blank=True, help_text="The failure message for the site's owner.")
    created = models.DateTimeField(auto_now_add=True)
    started = models.DateTimeField(null=True)
    finished = models.DateTimeField(null=True)

    # Set while the job runs.
    progress_callback: Callable[[float, str], None] | None = None

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"Job {self.pk} ({self.task})"

    @property
    def active(self) -> bool:
        return self.state in (self.State.QUEUED, self.State.RUNNING)

    @property
    def failed(self) -> bool:
        return self.state == self.State.FAILED

    @property
    def percent(self) -> int:
        return int(100 * self.progress)

    def report_progress(self, fraction: float, message: str = "") -> None:
        """Publish the completed `fraction`, even from inside a transaction. Writes are rate-limited."""
        self.progress, self.message = min(max(fraction, 0.0), 1.0), message or self.message
        if self.progress_callback:
            self.progress_callback(self.progress, self.message)


class Subtask(models.Model):
    """A part of a running job that any worker may execute. It is deleted once the job has read its results."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="subtasks")
    function_name = models.CharField(max_length=200, help_text="The registered name of the function.")
    payload = models.BinaryField()
    done = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"Subtask {self.pk} ({self.function_name})"


class SubtaskResult(models.Model):
    subtask = models.ForeignKey(Subtask, models.CASCADE, related_name="results")
    payload = models.BinaryField()

    def __str__(self) -> str:
        return f"Subtask result {self.pk}"
