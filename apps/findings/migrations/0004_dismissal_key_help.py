from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("findings", "0003_help_texts"),
    ]

    operations = [
        migrations.AlterField(
            model_name="dismissal",
            name="key",
            field=models.CharField(
                help_text="The key of a finding, or of one URL of a finding that groups several.", max_length=16
            ),
        ),
    ]
