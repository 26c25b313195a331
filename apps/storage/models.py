"""Requests and session events as Parquet blocks by day, and the rows of sessions and pages."""

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import BrinIndex
from django.db import models

from apps.sites.models import Site


class SessionBlock(models.Model):
    """The events of the sessions that start on one day (UTC), or of one sequence file.

    It includes reloads and failed requests, which a later import needs to sessionize the day again.
    """

    site = models.ForeignKey(Site, models.CASCADE, related_name="session_blocks")
    day = models.DateField(null=True)
    last_day = models.DateField(null=True, help_text="The day on which the last session ends.")
    digest = models.CharField(max_length=64, blank=True, help_text="The SHA-256 digest of a sequence file.")
    session_count = models.PositiveIntegerField()
    events = models.BinaryField()
    checksum = models.CharField(max_length=64, default="", help_text="Of events; it names the derived files.")
    url_variants = models.BinaryField()
    visitors = models.BinaryField(default=b"", help_text="The distinct visitor ids, as little-endian 64-bit integers.")
    rows_own_hosts = models.JSONField(
        null=True, help_text="The own hosts that the channels in its Session rows assume; null if it has no rows yet."
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["site", "day", "digest"], name="one_session_block"),
        ]

    def __str__(self) -> str:
        return f"{self.session_count} sessions of {self.day or self.digest}"


class RequestBlock(models.Model):
    """The requests of one day (UTC) that occur in exactly the imports `import_ids`. Each request is stored once.

    The first of `import_ids` counts these requests under their own reasons; the others count them as duplicates.
    """

    site = models.ForeignKey(Site, models.CASCADE, related_name="request_blocks")
    day = models.DateField()
    import_ids = ArrayField(models.BigIntegerField())
    request_count = models.PositiveIntegerField()
    data = models.BinaryField()

    class Meta:
        indexes = [models.Index(fields=["site", "day"], name="request_block_site_day")]

    def __str__(self) -> str:
        return f"{self.request_count} requests of {self.day}"


class Page(models.Model):
    """A page that has been viewed. `docs/database.md` documents this table for SQL users."""

    pk = models.CompositePrimaryKey("site", "id")
    site = models.ForeignKey(Site, models.CASCADE, related_name="pages", db_index=False, db_constraint=False)
    id = models.BigIntegerField(help_text="A hash of host and key.")
    host = models.TextField(blank=True)
    key = models.TextField(help_text="The normalized URL, which all variants of the page's URL share.")
    name = models.TextField(help_text="The most viewed variant, as the dashboard shows it.")

    def __str__(self) -> str:
        return self.name


class Session(models.Model):
    """`docs/database.md` documents this table for SQL users. `apps.storage.rows` writes it with COPY.

    There is no foreign key constraint, as checking one for each row would take longer than the COPY. `visitor` has no
    index, as random inserts into one would slow down as the table grows: see `rows.filter_visitor_sessions`.
    """

    pk = models.CompositePrimaryKey("site", "id")
    site = models.ForeignKey(Site, models.CASCADE, related_name="sessions", db_index=False, db_constraint=False)
    id = models.BigIntegerField(help_text="Ascending by start; see webmine.core.sessions.ids.")
    start = models.DateTimeField(null=True, help_text="Null for a session of a sequence file.")
    visitor = models.BigIntegerField(null=True, help_text="A keyed hash.")
    landing_page_id = models.BigIntegerField()
    exit_page_id = models.BigIntegerField()
    view_count = models.IntegerField()
    duration_seconds = models.IntegerField(null=True, help_text="From the first view to the last.")
    is_unverified = models.BooleanField()
    channel = models.TextField(blank=True)
    source = models.TextField(blank=True)
    campaign = models.TextField(blank=True)
    device = models.TextField(blank=True)
    browser = models.TextField(blank=True, db_default="")
    system = models.TextField(blank=True, db_default="", help_text="The operating system.")
    country = models.TextField(blank=True, db_default="", help_text="An ISO 3166-1 alpha-2 code.")
    page_ids = ArrayField(models.BigIntegerField())
    dwell_seconds = ArrayField(models.IntegerField(null=True), help_text="For each view; null for the last.")

    class Meta:
        indexes = [BrinIndex(fields=["start"], name="session_start")]

    def __str__(self) -> str:
        return f"Session {self.id}"
