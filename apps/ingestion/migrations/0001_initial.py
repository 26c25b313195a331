"""The initial migration of the former app `imports`, with the table names that its databases and backups have."""

import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    replaces = [("imports", "0001_initial")]

    dependencies = [
        ("jobs", "0001_initial"),
        ("sites", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Import",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("reasons", models.JSONField(default=dict)),
                ("samples", models.JSONField(default=dict)),
                ("created", models.DateTimeField(auto_now_add=True)),
                (
                    "stored",
                    models.DateTimeField(help_text="Set in the transaction that stores its requests.", null=True),
                ),
                (
                    "job",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="jobs.job"
                    ),
                ),
                (
                    "site",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="imports", to="sites.site"
                    ),
                ),
            ],
            options={
                "db_table": "imports_import",
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="ImportFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("reasons", models.JSONField(default=dict)),
                ("samples", models.JSONField(default=dict)),
                ("name", models.TextField()),
                ("format", models.TextField(blank=True, help_text="Empty if the file held no request.")),
                (
                    "note",
                    models.TextField(
                        blank=True, help_text="What the owner should know, such as why it was passed over."
                    ),
                ),
                ("first", models.DateTimeField(null=True)),
                ("last", models.DateTimeField(null=True)),
                ("digest", models.CharField(blank=True, help_text="Of a sequence file.", max_length=64)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="files", to="ingestion.import"
                    ),
                ),
            ],
            options={
                "db_table": "imports_importfile",
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Watch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("folder", models.TextField()),
                ("seen", models.JSONField(default=list, help_text="A mark of each file as it was last imported.")),
                ("checked", models.DateTimeField(null=True)),
                ("error", models.TextField(blank=True)),
                (
                    "site",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="watch", to="sites.site"
                    ),
                ),
            ],
            options={"db_table": "imports_watch"},
        ),
        migrations.CreateModel(
            name="Day",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("visits", models.BinaryField(help_text="What each visitor did.")),
                ("clues", models.BinaryField(help_text="What the day shows of the site as a whole.")),
                (
                    "verdicts",
                    models.BinaryField(default=b"", help_text="The visitors whose requests do not count, and why."),
                ),
                ("audience", models.JSONField(default=dict, help_text="Counts of its people, for notices.")),
                ("tally", models.JSONField(default=list, help_text="Rows of file, reason and lines.")),
                (
                    "digest",
                    models.CharField(
                        blank=True, help_text="Of all that its judging took from other days.", max_length=64
                    ),
                ),
                (
                    "site",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="days", to="sites.site"
                    ),
                ),
            ],
            options={
                "db_table": "imports_day",
                "constraints": [models.UniqueConstraint(fields=("site", "day"), name="one_day")],
            },
        ),
        migrations.CreateModel(
            name="RequestBlock",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("imports", django.contrib.postgres.fields.ArrayField(base_field=models.BigIntegerField(), size=None)),
                ("requests", models.PositiveIntegerField()),
                ("data", models.BinaryField()),
                (
                    "site",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="request_blocks", to="sites.site"
                    ),
                ),
            ],
            options={
                "db_table": "imports_requestblock",
                "indexes": [models.Index(fields=["site", "day"], name="imports_req_site_id_a5e99d_idx")],
            },
        ),
    ]
