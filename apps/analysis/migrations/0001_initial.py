import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("jobs", "0002_subtasks"),
        ("sites", "0004_membership_sharelink"),
    ]

    operations = [
        migrations.CreateModel(
            name="ProfileSettings",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("parameters", models.JSONField()),
                (
                    "site",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="sites.site"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ProfileStream",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("state", models.BinaryField(default=b"", help_text="The network at the watermark.")),
                (
                    "site",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="sites.site"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="RefreshState",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("data_version", models.PositiveIntegerField()),
                ("algorithm_version", models.CharField(max_length=64)),
                (
                    "site",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="refresh_state", to="sites.site"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Profile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("name", models.CharField(max_length=120)),
                ("colour", models.PositiveSmallIntegerField()),
                ("hidden", models.BooleanField(default=False)),
                ("signature", models.JSONField(help_text="What a later run matches it by.")),
                (
                    "current",
                    models.BooleanField(default=False, help_text="The last run with the site's parameters found it."),
                ),
                (
                    "merged_into",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="merged_profiles",
                        to="analysis.profile",
                    ),
                ),
                (
                    "site",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="profiles", to="sites.site"
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
                "constraints": [models.UniqueConstraint(fields=("site", "number"), name="unique_profile_number")],
            },
        ),
        migrations.CreateModel(
            name="Result",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("analysis", models.CharField(max_length=20)),
                ("segment", models.JSONField(default=dict)),
                ("parameters", models.JSONField(default=dict)),
                (
                    "key",
                    models.CharField(
                        blank=True, help_text="Digest of the inputs and of their versions.", max_length=64
                    ),
                ),
                (
                    "data_version",
                    models.PositiveIntegerField(help_text="Null until the result is computed.", null=True),
                ),
                ("metadata", models.JSONField(default=dict)),
                (
                    "blocks",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BinaryField(), default=list, help_text="Parquet blocks."
                    ),
                ),
                (
                    "is_pinned",
                    models.BooleanField(default=False, help_text="An unpinned result is deleted once it is stale."),
                ),
                ("name", models.CharField(blank=True, max_length=100)),
                (
                    "former_id",
                    models.PositiveBigIntegerField(help_text="Its id in URLs of storage format 1.", null=True),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
                (
                    "job",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="jobs.job"
                    ),
                ),
                (
                    "site",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="results", to="sites.site"
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
                "indexes": [models.Index(fields=["site", "key"], name="result_by_key")],
            },
        ),
    ]
