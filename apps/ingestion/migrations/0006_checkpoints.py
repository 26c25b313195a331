import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ingestion", "0005_help_texts"),
        ("sites", "0005_help_texts"),
    ]

    operations = [
        migrations.AddField(
            model_name="watcheddirectory",
            name="is_recursive",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="watcheddirectory",
            name="settings_digest",
            field=models.CharField(blank=True, help_text="At the last import.", max_length=64),
        ),
        migrations.AddField(
            model_name="watcheddirectory",
            name="skipped_directories",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="watcheddirectory",
            name="skipped_files",
            field=models.JSONField(default=dict, help_text="Why a file is not an access log, by fingerprint."),
        ),
        migrations.CreateModel(
            name="Checkpoint",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "head_digest",
                    models.CharField(db_index=True, help_text="Of the first bytes; empty if too short.", max_length=64),
                ),
                ("size", models.BigIntegerField()),
                ("checksum", models.BigIntegerField(help_text="The CRC-32 of the first `size` bytes.")),
                ("settings_digest", models.CharField(max_length=64)),
                ("is_watched", models.BooleanField()),
                ("is_resumable", models.BooleanField(help_text="Whether parsing can start at any line.")),
                ("is_undone", models.BooleanField(default=False)),
                (
                    "log_import",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="checkpoints",
                        to="ingestion.import",
                    ),
                ),
                (
                    "site",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="checkpoints", to="sites.site"
                    ),
                ),
            ],
        ),
    ]
