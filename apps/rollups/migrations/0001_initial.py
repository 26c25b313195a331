from django.db import migrations, models
from django.db.models.functions import Lower


class Migration(migrations.Migration):
    initial = True
    dependencies = [("sites", "0005_help_texts")]

    operations = [
        migrations.CreateModel(
            "RobotsRule",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("site", models.ForeignKey("sites.site", models.CASCADE, related_name="robots_rules")),
                ("bot", models.TextField()),
                (
                    "since",
                    models.DateField(help_text="The first day on which the rule is expected to be in robots.txt."),
                ),
            ],
            options={
                "ordering": ["bot"],
                "constraints": [
                    models.UniqueConstraint(models.F("site"), Lower("bot"), name="one_robots_rule_per_bot")
                ],
            },
        ),
    ]
