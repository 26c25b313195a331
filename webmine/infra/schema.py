"""Migrating the database, unless a newer webmine wrote it.

The comment of the table `django_migrations` holds a stamp: STORAGE_FORMAT and a digest of the migrations on disk.
If it is current, a command needs only one query to find that there is nothing to migrate.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import django
from django.apps import apps
from django.conf import settings
from django.db import connection

from webmine.core.base.errors import UserError
from webmine.infra.environment import APPLICATION_NAME

# Increment it with any change to blocks or JSON fields that an older webmine would misread. Migrations do not need it.
STORAGE_FORMAT = 2
MIGRATION_LOCK = (1, 0)  # a two-key advisory lock; sites use (2, id), and jobs the separate space of single keys

BLOCK_COLUMNS_SQL = """
    SELECT attrelid::regclass::text, quote_ident(attname) FROM pg_attribute
    WHERE atttypid = 'bytea'::regtype AND attrelid::regclass::text = ANY(%s)
"""
OTHER_CONNECTIONS_SQL = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = %s AND pid <> pg_backend_pid()
"""


def migrate_database() -> None:
    stamp = f"{STORAGE_FORMAT} {_compute_digest()}"
    if _read_stamp() == stamp:
        return
    from django.core.management import call_command
    from django.db.migrations.recorder import MigrationRecorder

    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s, %s)", MIGRATION_LOCK)
        stored_format = int(_read_stamp().rpartition(" ")[0] or STORAGE_FORMAT)
        reject_newer_schema("The database", stored_format, MigrationRecorder(connection).applied_migrations())
        call_command("migrate", verbosity=0, skip_checks=True)
        disable_block_compression()
        cursor.execute(f"COMMENT ON TABLE django_migrations IS '{stamp}'")
        cursor.execute("SELECT pg_advisory_unlock(%s, %s)", MIGRATION_LOCK)


def reject_newer_schema(source_name: str, stored_format: int, migrations: Iterable[tuple[str, str]]) -> None:
    """Raise `UserError` if `stored_format` or one of the applied `migrations` is unknown to this version."""
    if stored_format > STORAGE_FORMAT or set(migrations) - _load_known_migrations():
        raise UserError(f"{source_name} was written by a newer webmine. Upgrade this one. Nothing was changed.")


def disable_block_compression() -> None:
    """Turn off TOAST compression for all binary columns, as blocks are compressed already."""
    with connection.cursor() as cursor:
        cursor.execute(BLOCK_COLUMNS_SQL, [connection.introspection.django_table_names()])
        for table, column in cursor.fetchall():
            cursor.execute(f"ALTER TABLE {table} ALTER {column} SET STORAGE EXTERNAL")


def count_other_connections() -> int:
    """Count the connections of other webmine processes, on any host, to this database."""
    with connection.cursor() as cursor:
        cursor.execute(OTHER_CONNECTIONS_SQL, [APPLICATION_NAME])
        return int(cursor.fetchone()[0])


def _read_stamp() -> str:
    with connection.cursor() as cursor:
        cursor.execute("SELECT obj_description(to_regclass('django_migrations'), 'pg_class')")
        return cursor.fetchone()[0] or ""


def _load_known_migrations() -> set[tuple[str, str]]:
    """Return the app label and name of each migration on disk, and of those that it replaces."""
    from django.db.migrations.loader import MigrationLoader

    migrations = MigrationLoader(None).disk_migrations
    return {*migrations, *(key for migration in migrations.values() for key in migration.replaces)}


def _list_migrations() -> list[tuple[str, str]]:
    """List the migration files without importing them. Apps in MIGRATION_MODULES have their migrations disabled."""
    app_configs = [app for app in apps.get_app_configs() if app.label not in settings.MIGRATION_MODULES]
    files = ((app, file) for app in app_configs for file in Path(app.path).glob("migrations/0*.py"))
    return sorted((app.label, file.stem) for app, file in files)


def _compute_digest() -> str:
    return hashlib.sha256(repr((django.__version__, _list_migrations())).encode()).hexdigest()
