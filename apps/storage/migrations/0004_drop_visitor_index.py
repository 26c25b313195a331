from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("storage", "0003_session_dimensions")]

    operations = [migrations.RemoveIndex(model_name="session", name="session_visitor")]
