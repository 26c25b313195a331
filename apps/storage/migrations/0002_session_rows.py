"""Adds the tables of sessions and pages. The job that upgrades each site fills them, in one transaction."""

import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("sites", "0005_help_texts"),
        ("storage", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="sessionblock",
            name="checksum",
            field=models.CharField(default="", help_text="Of events; it names the derived files.", max_length=64),
        ),
        migrations.AddField(
            model_name="sessionblock",
            name="rows_own_hosts",
            field=models.JSONField(
                help_text="The own hosts that the channels in its Session rows assume; null if it has no rows yet.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="sessionblock",
            name="visitors",
            field=models.BinaryField(
                default=b"", help_text="The distinct visitor ids, as little-endian 64-bit integers."
            ),
        ),
        migrations.CreateModel(
            name="Page",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "site", "id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("id", models.BigIntegerField(help_text="A hash of host and key.")),
                ("host", models.TextField(blank=True)),
                ("key", models.TextField(help_text="The normalized URL, which all variants of the page's URL share.")),
                ("name", models.TextField(help_text="The most viewed variant, as the dashboard shows it.")),
                (
                    "site",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pages",
                        to="sites.site",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "site", "id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("id", models.BigIntegerField(help_text="Ascending by start; see webmine.core.sessions.ids.")),
                ("start", models.DateTimeField(help_text="Null for a session of a sequence file.", null=True)),
                ("visitor", models.BigIntegerField(help_text="A keyed hash.", null=True)),
                ("landing_page_id", models.BigIntegerField()),
                ("exit_page_id", models.BigIntegerField()),
                ("view_count", models.IntegerField()),
                ("duration_seconds", models.IntegerField(help_text="From the first view to the last.", null=True)),
                ("is_unverified", models.BooleanField()),
                ("channel", models.TextField(blank=True)),
                ("source", models.TextField(blank=True)),
                ("campaign", models.TextField(blank=True)),
                ("device", models.TextField(blank=True)),
                ("page_ids", django.contrib.postgres.fields.ArrayField(base_field=models.BigIntegerField())),
                (
                    "dwell_seconds",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.IntegerField(null=True), help_text="For each view; null for the last."
                    ),
                ),
                (
                    "site",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="sessions",
                        to="sites.site",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["visitor"], name="session_visitor"),
                    django.contrib.postgres.indexes.BrinIndex(fields=["start"], name="session_start"),
                ],
            },
        ),
        migrations.RunSQL("UPDATE storage_sessionblock SET checksum = md5(events)"),
    ]
