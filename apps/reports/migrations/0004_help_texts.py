from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("reports", "0003_rename_fields"),
    ]

    operations = [
        migrations.AlterField(
            model_name="subscription",
            name="last_attempt",
            field=models.DateTimeField(help_text="When a summary was last enqueued.", null=True),
        ),
        migrations.AlterField(
            model_name="subscription",
            name="week",
            field=models.DateField(help_text="The Monday of the last week whose summary is no longer due."),
        ),
    ]
