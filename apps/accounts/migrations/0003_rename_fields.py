"""Renames fields, and hands the tables of `Membership` and `ShareLink` over to the app `sites`."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("accounts", "0002_shares_sessions"), ("api", "0002_revoked_sites")]
    operations = [
        migrations.RenameField("invitation", "maker", "creator"),
        migrations.RenameField("sharelink", "maker", "creator"),
        migrations.RenameField("loginattempt", "made", "created"),
        migrations.AlterModelTable("membership", "sites_membership"),
        migrations.AlterModelTable("sharelink", "sites_sharelink"),
        migrations.SeparateDatabaseAndState(
            state_operations=[migrations.DeleteModel("membership"), migrations.DeleteModel("sharelink")]
        ),
    ]
