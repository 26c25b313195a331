"""Stored findings are derived data, which analysis.Result now holds."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("findings", "0001_initial")]
    operations = [migrations.DeleteModel("Answer")]
