"""Replaces the dotted paths in `Job.task` with registered names."""

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

TASK_NAMES = {
    "webmine.apps.imports.intake.read_paths": "ingestion.read_paths",
    "webmine.apps.imports.intake.read_staged": "ingestion.import_staged_files",
    "webmine.apps.imports.undo.take_back": "ingestion.undo_import",
    "webmine.apps.imports.upgrades.upgrade_sessions": "maintenance.upgrade_sessions",
    "webmine.apps.imports.watching.import_folder": "ingestion.import_watched_directory",
    "webmine.apps.keeping.retention.expire": "ingestion.apply_retention",
    "webmine.apps.reports.weekly.send_summary": "reports.send_summary",
    "webmine.apps.rules.changing.apply_rules": "ingestion.apply_rules",
}


def rename_tasks(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    jobs = apps.get_model("jobs", "Job").objects
    for path, name in TASK_NAMES.items():
        jobs.filter(task=path).update(task=name)


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_subtasks")]
    operations = [
        migrations.AlterField(
            "job",
            "task",
            models.CharField(max_length=200, help_text="The registered name, as in ingestion.undo_import."),
        ),
        migrations.AlterField(
            "job", "queue", models.CharField(max_length=20, blank=True, help_text="Empty if the job runs inline.")
        ),
        migrations.AlterField("job", "message", models.TextField(blank=True, help_text="The current stage.")),
        migrations.AlterField(
            "job", "error", models.TextField(blank=True, help_text="The failure message for the site's owner.")
        ),
        migrations.AlterField("subtask", "job", models.ForeignKey("jobs.job", models.CASCADE, related_name="subtasks")),
        migrations.AlterField(
            "subtask",
            "function_name",
            models.CharField(max_length=200, help_text="The registered name of the function."),
        ),
        migrations.RunPython(rename_tasks),
    ]
