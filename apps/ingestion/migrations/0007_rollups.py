from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ingestion", "0006_checkpoints")]

    operations = [
        migrations.AddField("dailysummary", name, models.BinaryField(default=b"", help_text=help_text))
        for name, help_text in [
            ("rollup_totals", "A block of requests by client and status."),
            ("rollup_urls", "A block of requests by client, status and URL."),
            ("rollup_latencies", "A block with a histogram of response times."),
            ("rollup_logins", "A block of posts to log-in forms."),
        ]
    ]
