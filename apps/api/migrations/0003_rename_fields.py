"""Renames `Token.used`."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("api", "0002_revoked_sites")]
    operations = [
        migrations.RenameField("token", "used", "last_used"),
    ]
