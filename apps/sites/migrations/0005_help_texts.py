from django.db import migrations, models

import apps.sites.models


class Migration(migrations.Migration):
    dependencies = [
        ("sites", "0004_membership_sharelink"),
    ]

    operations = [
        migrations.AlterField(
            model_name="sharelink",
            name="name",
            field=models.CharField(help_text="The recipient of the link.", max_length=100),
        ),
        migrations.AlterField(
            model_name="sharelink",
            name="shares_sessions",
            field=models.BooleanField(default=False, help_text="Whether guests can read single sessions."),
        ),
        migrations.AlterField(
            model_name="site",
            name="classifier_version",
            field=models.PositiveSmallIntegerField(
                default=apps.sites.models.get_classifier_version,
                help_text="The `CLASSIFIER_VERSION` that built the stored sessions.",
            ),
        ),
        migrations.AlterField(
            model_name="site",
            name="data_version",
            field=models.PositiveIntegerField(default=0, help_text="Incremented whenever the sessions change."),
        ),
        migrations.AlterField(
            model_name="site",
            name="inferred_settings",
            field=models.JSONField(default=dict, help_text="`InferredSiteSettings`, from the stored requests."),
        ),
        migrations.AlterField(
            model_name="site",
            name="key",
            field=models.BinaryField(
                default=apps.sites.models.generate_key,
                help_text="The key of the hashes that replace client IP addresses.",
            ),
        ),
        migrations.AlterField(
            model_name="site",
            name="parser_options",
            field=models.JSONField(default=dict, help_text="`ParserOptions` for logs whose format cannot be detected."),
        ),
    ]
