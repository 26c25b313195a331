from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("findings", "0002_delete_answer"),
    ]

    operations = [
        migrations.AlterField(
            model_name="dismissal",
            name="key",
            field=models.CharField(help_text="The `key` column of the finding.", max_length=16),
        ),
    ]
