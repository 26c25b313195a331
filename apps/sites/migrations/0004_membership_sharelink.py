"""Adopts the tables that the app `accounts` created and renamed."""

from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("sites", "0003_rename_fields"), ("accounts", "0003_rename_fields")]
    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="Membership",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        (
                            "site",
                            models.ForeignKey(on_delete=models.CASCADE, related_name="memberships", to="sites.site"),
                        ),
                        (
                            "user",
                            models.ForeignKey(
                                on_delete=models.CASCADE, related_name="memberships", to=settings.AUTH_USER_MODEL
                            ),
                        ),
                        ("role", models.PositiveSmallIntegerField(choices=[(2, "Viewer"), (3, "Owner")])),
                    ],
                    options={
                        "ordering": ["pk"],
                        "constraints": [models.UniqueConstraint(fields=("site", "user"), name="one_membership")],
                    },
                ),
                migrations.CreateModel(
                    name="ShareLink",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        (
                            "site",
                            models.ForeignKey(on_delete=models.CASCADE, related_name="%(class)ss", to="sites.site"),
                        ),
                        (
                            "creator",
                            models.ForeignKey(on_delete=models.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL),
                        ),
                        ("name", models.CharField(help_text="Whom it is for.", max_length=100)),
                        ("digest", models.CharField(max_length=64, unique=True)),
                        ("created", models.DateTimeField(auto_now_add=True)),
                        ("expires", models.DateTimeField(null=True)),
                        (
                            "shares_sessions",
                            models.BooleanField(default=False, help_text="Its holders may see single sessions too."),
                        ),
                    ],
                    options={"ordering": ["-pk"], "abstract": False},
                ),
            ]
        ),
    ]
