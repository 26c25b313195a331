from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import StateApps


def delete_tokens_of_removed_members(apps: StateApps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    memberships = apps.get_model("accounts", "Membership").objects.filter(user=models.OuterRef("user"))
    tokens = apps.get_model("api", "Token").objects.filter(user__is_superuser=False)
    tokens.filter(~models.Exists(memberships)).delete()
    tokens.exclude(site=None).filter(~models.Exists(memberships.filter(site=models.OuterRef("site")))).delete()


class Migration(migrations.Migration):
    dependencies = [("api", "0001_initial"), ("accounts", "0001_initial")]

    operations = [
        migrations.RunPython(delete_tokens_of_removed_members, migrations.RunPython.noop),
        migrations.AddField(
            model_name="token",
            name="revoked_sites",
            field=models.ManyToManyField(
                help_text="Those that its user was removed from.", related_name="+", to="sites.site"
            ),
        ),
    ]
