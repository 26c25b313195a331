from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("accounts", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="sharelink",
            name="shares_sessions",
            field=models.BooleanField(default=False, help_text="Its holders may see single sessions too."),
        ),
    ]
