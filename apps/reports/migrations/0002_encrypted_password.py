from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps


def encrypt_passwords(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    from apps.reports.encryption import encrypt_password

    for server in apps.get_model("reports", "MailServer").objects.all():
        server.encrypted_password = encrypt_password(server.password)
        server.save(update_fields=["encrypted_password"])


class Migration(migrations.Migration):
    dependencies = [("reports", "0001_initial")]

    operations = [
        migrations.AddField(model_name="mailserver", name="encrypted_password", field=models.TextField(blank=True)),
        migrations.RunPython(encrypt_passwords),
        migrations.RemoveField(model_name="mailserver", name="password"),
    ]
