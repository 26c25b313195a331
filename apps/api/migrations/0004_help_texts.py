import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("api", "0003_rename_fields"),
        ("sites", "0005_help_texts"),
    ]

    operations = [
        migrations.AlterField(
            model_name="token",
            name="revoked_sites",
            field=models.ManyToManyField(
                help_text="Sites that the user was removed from.", related_name="+", to="sites.site"
            ),
        ),
        migrations.AlterField(
            model_name="token",
            name="site",
            field=models.ForeignKey(
                help_text="Null for all sites of the user.",
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="sites.site",
            ),
        ),
    ]
