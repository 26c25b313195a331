from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("analysis", "0002_copy_runs")]

    operations = [
        migrations.AddField(
            model_name="result",
            name="assignments_version",
            field=models.CharField(blank=True, help_text="Blank unless it filters by profile.", max_length=64),
        ),
    ]
