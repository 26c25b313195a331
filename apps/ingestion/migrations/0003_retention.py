"""The initial migration of the former app `keeping`, with the table names that its databases and backups have."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    replaces = [("keeping", "0001_initial")]

    dependencies = [
        ("ingestion", "0002_dismissal"),
    ]

    operations = [
        migrations.CreateModel(
            name="Retention",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("days", models.PositiveIntegerField(help_text="Whole days (UTC) before today.")),
                (
                    "site",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="retention", to="sites.site"
                    ),
                ),
            ],
            options={"db_table": "keeping_retention"},
        ),
    ]
