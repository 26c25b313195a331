import django.db.models.deletion
from django.db import migrations, models

import apps.sites.models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Site",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, unique=True)),
                ("created", models.DateTimeField(auto_now_add=True)),
                (
                    "key",
                    models.BinaryField(
                        default=apps.sites.models.generate_key,
                        help_text="Keys the hashes that stand in for client addresses.",
                    ),
                ),
                ("rules", models.JSONField(default=dict)),
                (
                    "reading",
                    models.JSONField(
                        default=dict, help_text="How to read its logs, where they do not explain themselves."
                    ),
                ),
                ("learned", models.JSONField(default=dict, help_text="What the requests show of the site as a whole.")),
                ("version", models.PositiveIntegerField(default=0, help_text="Goes up whenever the sessions change.")),
                ("sessions", models.PositiveBigIntegerField(default=0)),
                ("pages", models.PositiveIntegerField(default=0)),
                ("first_day", models.DateField(null=True)),
                ("last_day", models.DateField(null=True)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="SessionBlock",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField(null=True)),
                ("last_day", models.DateField(help_text="The day on which the last of them ends.", null=True)),
                ("digest", models.CharField(blank=True, help_text="Of a sequence file.", max_length=64)),
                ("sessions", models.PositiveIntegerField()),
                ("events", models.BinaryField()),
                ("spellings", models.BinaryField()),
                (
                    "site",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="session_blocks", to="sites.site"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("site", "day", "digest"), name="one_session_block")],
            },
        ),
    ]
