"""Renames the models of subtasks and their fields."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("jobs", "0001_initial")]
    operations = [
        migrations.RenameModel("Piece", "Subtask"),
        migrations.RenameModel("PieceResult", "SubtaskResult"),
        migrations.RenameField("subtask", "work", "function_name"),
        migrations.RenameField("subtask", "order", "payload"),
        migrations.RenameField("subtaskresult", "piece", "subtask"),
        migrations.RenameField("subtaskresult", "parcel", "payload"),
    ]
