from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_rename_fields"),
    ]

    operations = [
        migrations.AlterField(
            model_name="invitation",
            name="name",
            field=models.CharField(help_text="The recipient of the link.", max_length=100),
        ),
    ]
