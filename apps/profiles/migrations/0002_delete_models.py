"""Profiles and their runs were copied to the analysis app."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("profiles", "0001_initial"), ("analysis", "0002_copy_runs")]
    operations = [migrations.DeleteModel(name) for name in ("Appearance", "ProfileRun", "Profile", "Choice", "Stream")]
