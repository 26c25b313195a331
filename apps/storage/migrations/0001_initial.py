"""Adopts the tables that the apps `sites` and `ingestion` created and renamed."""

from django.contrib.postgres.fields import ArrayField
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("sites", "0003_rename_fields"), ("ingestion", "0004_rename_models")]
    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="SessionBlock",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        (
                            "site",
                            models.ForeignKey(on_delete=models.CASCADE, related_name="session_blocks", to="sites.site"),
                        ),
                        ("day", models.DateField(null=True)),
                        ("last_day", models.DateField(help_text="The day on which the last session ends.", null=True)),
                        (
                            "digest",
                            models.CharField(
                                blank=True, help_text="The SHA-256 digest of a sequence file.", max_length=64
                            ),
                        ),
                        ("session_count", models.PositiveIntegerField()),
                        ("events", models.BinaryField()),
                        ("url_variants", models.BinaryField()),
                    ],
                    options={
                        "constraints": [
                            models.UniqueConstraint(fields=("site", "day", "digest"), name="one_session_block")
                        ]
                    },
                ),
                migrations.CreateModel(
                    name="RequestBlock",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        (
                            "site",
                            models.ForeignKey(on_delete=models.CASCADE, related_name="request_blocks", to="sites.site"),
                        ),
                        ("day", models.DateField()),
                        ("import_ids", ArrayField(base_field=models.BigIntegerField())),
                        ("request_count", models.PositiveIntegerField()),
                        ("data", models.BinaryField()),
                    ],
                    options={"indexes": [models.Index(fields=["site", "day"], name="request_block_site_day")]},
                ),
            ]
        ),
    ]
