"""Renames fields, and hands the table of `SessionBlock` over to the app `storage`."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("sites", "0002_classifier_version")]
    operations = [
        migrations.RenameField("site", "version", "data_version"),
        migrations.RenameField("site", "sessions", "session_count"),
        migrations.RenameField("site", "pages", "page_count"),
        migrations.RenameField("site", "reading", "parser_options"),
        migrations.RenameField("site", "learned", "inferred_settings"),
        migrations.RenameField("sessionblock", "sessions", "session_count"),
        migrations.RenameField("sessionblock", "spellings", "url_variants"),
        migrations.AlterModelTable("sessionblock", "storage_sessionblock"),
        migrations.SeparateDatabaseAndState(state_operations=[migrations.DeleteModel("sessionblock")]),
    ]
