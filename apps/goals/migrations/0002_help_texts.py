from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("goals", "0001_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="goal",
            name="steps",
            field=models.TextField(help_text="In the syntax of `parse_steps`. A goal with several steps is a funnel."),
        ),
    ]
