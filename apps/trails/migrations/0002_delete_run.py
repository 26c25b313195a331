"""Runs were copied to analysis.Result."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("trails", "0001_initial"), ("analysis", "0002_copy_runs")]
    operations = [migrations.DeleteModel("TrailRun")]
