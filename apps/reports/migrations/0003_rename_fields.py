"""Renames `Subscription.tried`."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("reports", "0002_encrypted_password")]
    operations = [
        migrations.RenameField("subscription", "tried", "last_attempt"),
    ]
