"""Records which profile names are the owner's."""

import re

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def normalize_title(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower().replace("%20", " ")))


def is_generated_name(name: str, steps: dict[str, float]) -> bool:
    """Names were generated from whole path segments, joined by a few fixed words."""
    titles = {"home page"}
    for page in {page for step in steps for page in step.split(" > ")}:
        segments = [re.sub(r"\.[a-z]{2,5}\d?$", "", segment) for segment in re.findall(r"[^/?&]+", page)]
        for start in range(len(segments)):
            titles |= {normalize_title(" ".join(segments[start:end])) for end in range(start + 1, len(segments) + 1)}
    parts = re.split(r" and (?=[^a-z])|, from |, to | \(", re.sub(r" only$| \(\d+\)$", "", name))
    return bool(re.fullmatch(r"Profile \d+", name)) or all(
        normalize_title(part.removeprefix("Page ")) in titles
        or (part.endswith("…") and any(title.startswith(normalize_title(part)) for title in titles))
        for part in parts
    )


def mark_named_profiles(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Earlier releases did not record a rename, so a name that the pages do not explain counts as the owner's."""
    profiles = apps.get_model("analysis", "Profile").objects.using(schema_editor.connection.alias)
    named_ids = [row.pk for row in profiles.all() if not is_generated_name(row.name, row.signature["steps"])]
    profiles.filter(pk__in=named_ids).update(is_named=True)


class Migration(migrations.Migration):
    dependencies = [("analysis", "0003_result_assignments_version")]

    operations = [
        migrations.AddField(
            model_name="profile",
            name="is_named",
            field=models.BooleanField(default=False, help_text="The owner named it, so no run removes it."),
        ),
        migrations.AddField(
            model_name="profile",
            name="generated_name",
            field=models.CharField(blank=True, help_text="The name that the owner’s replaced.", max_length=120),
        ),
        migrations.RunPython(mark_named_profiles, migrations.RunPython.noop),
    ]
