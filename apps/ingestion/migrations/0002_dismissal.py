"""The initial migration of the former app `rules`, with the table names that its databases and backups have."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    replaces = [("rules", "0001_initial")]

    dependencies = [
        ("ingestion", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Dismissal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(help_text="A hash of the suggestion or the notice.", max_length=32)),
                (
                    "site",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="dismissed_advice", to="sites.site"
                    ),
                ),
            ],
            options={
                "db_table": "rules_dismissal",
                "constraints": [models.UniqueConstraint(fields=("site", "key"), name="one_dismissal_of_advice")],
            },
        ),
    ]
