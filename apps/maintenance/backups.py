"""Creating and restoring backups, without pg_dump.

A backup is a zip archive of a manifest, and of each table in the binary format of PostgreSQL's COPY.
"""

import json
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

from django.contrib.auth import get_user_model
from django.db import DataError, IntegrityError, ProgrammingError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from apps.analysis.cache import clear_cache
from apps.sites.models import Site
from webmine.core.base.errors import UserError
from webmine.infra import schema

MANIFEST = "manifest.json"
# Their rows are not backed up.
TRANSIENT_TABLES = {"accounts_submission", "django_session", "jobs_subtask", "jobs_subtaskresult"}
CHUNK_BYTES = 1024**2
COMPRESSION_LEVEL = 1  # the fastest, as most of the data is compressed already

quote_name = connection.ops.quote_name


@dataclass(frozen=True)
class Manifest:
    """The field names are the JSON keys of existing backups."""

    format: int  # schema.STORAGE_FORMAT
    made: str  # the creation time, in ISO 8601
    migrations: list[tuple[str, str]]  # the app label and name of each applied migration
    columns: dict[str, list[str]]  # by table
    next_ids: dict[str, int]  # by table, so that the id of a deleted row is never reused


def create_backup(path: Path, replace: bool) -> None:
    """Write a consistent snapshot to `path`, without blocking other work. `path` appears only when it is complete."""
    if path.exists() and not (replace and path.is_file()):
        raise UserError(f"{path} exists. Choose another name{', or add --replace' if path.is_file() else ''}.")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f"{path.name}.", suffix=".partial") as directory:
            temporary_path = Path(directory, path.name)
            temporary_path.touch(0o600)
            with temporary_path.open("wb") as file:
                _write_archive(file)
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None


@transaction.atomic
def _write_archive(file: IO[bytes]) -> None:
    with (
        connection.cursor() as cursor,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=COMPRESSION_LEVEL) as archive,
    ):
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        tables = sorted(set(connection.introspection.django_table_names(only_existing=True)) - TRANSIENT_TABLES)
        columns = {table: _get_columns(table) for table in tables}
        migrations = sorted(MigrationRecorder(connection).applied_migrations())
        manifest = Manifest(
            schema.STORAGE_FORMAT, timezone.now().isoformat(), migrations, columns, _get_next_ids(tables)
        )
        archive.writestr(MANIFEST, json.dumps(asdict(manifest)))
        for table in tables:
            with (
                archive.open(table, "w", force_zip64=True) as member,
                _open_copy(table, columns[table], "TO STDOUT") as copy,
            ):
                member.writelines(copy)


def restore_backup(path: Path, replace: bool) -> Manifest:
    """In one transaction, recreate the schema of the backup at `path`, load its rows, and apply later migrations."""
    if not replace and (Site.objects.exists() or get_user_model().objects.exists()):
        raise UserError("This webmine has sites or accounts. Use an empty one, or add --replace to delete them all.")
    if schema.count_other_connections():
        raise UserError("This database is in use. Stop “webmine up”, its workers and other commands first.")
    try:
        with zipfile.ZipFile(path) as archive, transaction.atomic():
            fields = json.loads(archive.read(MANIFEST))
            migrations = [(app_label, name) for app_label, name in fields["migrations"]]
            schema.reject_newer_schema(str(path), fields["format"], migrations)  # first: it may have unknown fields
            manifest = Manifest(**fields)
            _load_tables(archive, manifest, _recreate_tables(migrations))
            _apply_later_migrations()
    except zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, DataError, IntegrityError:
        raise UserError(f"{path} is damaged, or is not a webmine backup. Nothing was changed.") from None
    except ProgrammingError as error:
        raise UserError(f"{path} does not match this database: {error}\nNothing was changed.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    clear_cache()  # the restored sites may have the data versions of cached values
    return manifest


def _recreate_tables(migrations: list[tuple[str, str]]) -> set[str]:
    """Replace webmine's tables with the empty ones of `migrations`, and return their names. Other tables stay."""
    tables = [*connection.introspection.django_table_names(only_existing=True), "django_migrations"]
    with connection.cursor() as cursor:
        cursor.execute(f"DROP TABLE {', '.join(map(quote_name, tables))}")
    other_tables, executor = set(connection.introspection.table_names()), MigrationExecutor(connection)
    graph = executor.loader.graph
    # A backup may name a migration that has since moved to another app.
    replacements = {old_key: key for key, migration in graph.nodes.items() for old_key in migration.replaces}
    targets = [replacements.get(key, key) for key in migrations]
    plan = dict.fromkeys(key for target in targets for key in graph.forwards_plan(target))
    executor.migrate(targets, [(graph.nodes[key], False) for key in plan])
    schema.disable_block_compression()
    return set(connection.introspection.table_names()) - other_tables


def _load_tables(archive: zipfile.ZipFile, manifest: Manifest, existing_tables: set[str]) -> None:
    for table, columns in manifest.columns.items():
        if table not in existing_tables or sorted(columns) != sorted(_get_columns(table)):
            raise ProgrammingError(f"its table {table} has other columns.")
        with archive.open(table) as member, _open_copy(table, columns, "FROM STDIN") as copy:
            while chunk := member.read(CHUNK_BYTES):
                copy.write(chunk)
    with connection.cursor() as cursor:
        for table, next_id in manifest.next_ids.items():
            cursor.execute("SELECT setval(%s, %s, false)", [_get_sequence_name(table), next_id])
    connection.check_constraints()


def _apply_later_migrations() -> None:
    """Check deferred constraints between migrations, as commits would: pending checks block ALTER TABLE."""
    executor = MigrationExecutor(connection, progress_callback=lambda *_: connection.check_constraints())
    executor.migrate(executor.loader.graph.leaf_nodes())
    schema.migrate_database()


def _get_columns(table: str) -> list[str]:
    with connection.cursor() as cursor:
        return [column.name for column in connection.introspection.get_table_description(cursor, table)]


def _get_next_ids(tables: list[str]) -> dict[str, int]:
    next_ids = {}
    with connection.cursor() as cursor:
        for table in filter(_get_sequence_name, tables):
            cursor.execute(f"SELECT last_value + is_called::int FROM {_get_sequence_name(table)}")
            (next_ids[table],) = cursor.fetchone()
    return next_ids


def _get_sequence_name(table: str) -> str:
    """Return the quoted name of the id sequence of `table`, or "" if it has none."""
    with connection.cursor() as cursor:
        sequences = connection.introspection.get_sequences(cursor, table)
    return quote_name(sequences[0]["name"]) if sequences else ""


@contextmanager
def _open_copy(table: str, columns: list[str], direction: str) -> Iterator[Any]:
    statement = f"COPY {quote_name(table)} ({', '.join(map(quote_name, columns))}) {direction} (FORMAT binary)"
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.cursor.copy(statement) as copy:
        yield copy
