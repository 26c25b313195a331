from django.db import migrations, models

import apps.sites.models

HELP_TEXT = "Of the rules by which its stored sessions were built."


class Migration(migrations.Migration):
    dependencies = [("sites", "0001_initial")]

    operations = [
        migrations.AddField("site", "classifier_version", models.PositiveSmallIntegerField(default=1)),
        migrations.AlterField(
            "site",
            "classifier_version",
            models.PositiveSmallIntegerField(default=apps.sites.models.get_classifier_version, help_text=HELP_TEXT),
        ),
    ]
