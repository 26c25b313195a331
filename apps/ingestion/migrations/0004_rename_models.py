"""Renames tables, models and fields, and hands the table of `RequestBlock` over to the app `storage`."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("ingestion", "0003_retention")]
    operations = [
        migrations.RenameModel("Day", "DailySummary"),
        migrations.RenameModel("Watch", "WatchedDirectory"),
        migrations.AlterModelTable("import", None),
        migrations.AlterModelTable("importfile", None),
        migrations.AlterModelTable("dailysummary", None),
        migrations.AlterModelTable("watcheddirectory", None),
        migrations.AlterModelTable("dismissal", None),
        migrations.AlterModelTable("retention", None),
        migrations.RenameField("importfile", "owner", "log_import"),
        migrations.RenameField("dailysummary", "clues", "statistics"),
        migrations.RenameField("dailysummary", "verdicts", "visitor_labels"),
        migrations.RenameField("dailysummary", "tally", "line_counts"),
        migrations.RenameField("watcheddirectory", "folder", "path"),
        migrations.RenameField("watcheddirectory", "seen", "fingerprints"),
        migrations.RenameField("requestblock", "imports", "import_ids"),
        migrations.RenameField("requestblock", "requests", "request_count"),
        migrations.RenameIndex("requestblock", "request_block_site_day", "imports_req_site_id_a5e99d_idx"),
        migrations.AlterModelTable("requestblock", "storage_requestblock"),
        migrations.SeparateDatabaseAndState(state_operations=[migrations.DeleteModel("requestblock")]),
    ]
