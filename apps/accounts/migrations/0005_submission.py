from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("accounts", "0004_help_texts")]

    operations = [
        migrations.CreateModel(
            name="Submission",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("location", models.TextField(blank=True, help_text="The URL that its response redirected to.")),
                ("created", models.DateTimeField(auto_now_add=True)),
            ],
        ),
    ]
