from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ingestion", "0004_rename_models"),
    ]

    operations = [
        migrations.AlterField(
            model_name="dailysummary",
            name="audience",
            field=models.JSONField(default=dict, help_text="Visitor counts for data-quality notes."),
        ),
        migrations.AlterField(
            model_name="dailysummary",
            name="digest",
            field=models.CharField(
                blank=True, help_text="A digest of the classifier inputs from other days.", max_length=64
            ),
        ),
        migrations.AlterField(
            model_name="dailysummary",
            name="line_counts",
            field=models.JSONField(default=list, help_text="Rows of file id, reason and line count."),
        ),
        migrations.AlterField(
            model_name="dailysummary",
            name="statistics",
            field=models.BinaryField(help_text="A block of counts from which site settings are inferred."),
        ),
        migrations.AlterField(
            model_name="dailysummary",
            name="visitor_labels",
            field=models.BinaryField(default=b"", help_text="A block with the label of each excluded visitor."),
        ),
        migrations.AlterField(
            model_name="dailysummary",
            name="visits",
            field=models.BinaryField(help_text="A block with the activity of each visitor."),
        ),
        migrations.AlterField(
            model_name="dismissal",
            name="key",
            field=models.CharField(help_text="A hash of the suggestion or the note.", max_length=32),
        ),
        migrations.AlterField(
            model_name="importfile",
            name="digest",
            field=models.CharField(blank=True, help_text="The SHA-256 digest of a sequence file.", max_length=64),
        ),
        migrations.AlterField(
            model_name="importfile",
            name="format",
            field=models.TextField(blank=True, help_text="Empty if the file contains no request."),
        ),
        migrations.AlterField(
            model_name="importfile",
            name="note",
            field=models.TextField(blank=True, help_text="A warning for the owner, such as why the file was skipped."),
        ),
        migrations.AlterField(
            model_name="watcheddirectory",
            name="fingerprints",
            field=models.JSONField(default=list, help_text="The fingerprint of each file at its last import."),
        ),
    ]
