"""The embedded servers are shared, leave no process behind, and recover from a crash."""

import os
from contextlib import suppress

import psutil
from django.core.management import call_command
from django.db import connection

from apps.sites.models import Site
from tests.runtime.helpers import wait_until
from webmine.infra.database import fetch_binary_rows
from webmine.infra.schema import migrate_database

# Adds a site, prints "added", waits for the end of standard input, and prints the number of sites.
CLIENT_SCRIPT = """
import os, sys
from webmine.infra.startup import run_services

with run_services(with_redis=True):
    from apps.sites.models import Site
    from webmine.infra.schema import migrate_database

    migrate_database()
    Site.objects.create(name=os.getpid())
    print("added", flush=True)
    sys.stdin.read()
    print(Site.objects.count())
"""


def test_concurrent_commands_share_private_servers_until_the_last_exits(home):
    clients = [home.start_python("-c", CLIENT_SCRIPT) for _ in range(3)]
    assert [client.stdout.readline() for client in clients] == ["added\n"] * 3
    assert home.get_postmaster().uids().effective != 0
    assert not [process for process in home.find_processes() if process.net_connections("inet")]
    assert {(home.path / name).stat().st_mode & 0o077 for name in (".", "services", "secret-key", "uploads")} == {0}
    assert [client.communicate()[0] for client in clients] == ["3\n"] * 3
    assert home.find_processes() == []


def test_sigkill_loses_no_data_and_leaves_no_process(home):
    client = home.start_python("-c", CLIENT_SCRIPT)
    assert client.stdout.readline() == "added\n"
    client.kill()
    assert wait_until(lambda: not home.find_processes())

    client = home.start_python("-c", CLIENT_SCRIPT)
    assert client.stdout.readline() == "added\n"
    for process in home.find_processes():
        with suppress(psutil.NoSuchProcess):
            process.kill()
    pid_file = home.path / "services/postgresql/postmaster.pid"
    with suppress(FileNotFoundError):  # as after a reboot, another process now has that id
        pid_file.write_text(f"{os.getpid()}\n" + pid_file.read_text().partition("\n")[2])
    assert home.start_python("-c", CLIENT_SCRIPT).communicate()[0] == "added\n3\n"
    assert home.find_processes() == []

    (pid_file.parent / "PG_VERSION").write_text("9\n")
    stderr = home.start_dashboard().communicate()[1]
    assert stderr.startswith("webmine: PostgreSQL did not start")
    assert "incompatible" in stderr


def test_migrations_match_the_models(db):
    call_command("makemigrations", check=True, dry_run=True)


def test_migrating_an_up_to_date_database_takes_one_query(db, django_assert_num_queries):
    with django_assert_num_queries(1):
        migrate_database()


def test_blocks_are_not_compressed_again(db):
    with connection.cursor() as cursor:
        cursor.execute("SELECT attstorage::text FROM pg_attribute WHERE attname = 'events' AND attrelid > 16384")
        assert set(cursor.fetchall()) == {("e",)}


def test_fetch_binary_rows(site):
    assert fetch_binary_rows(Site.objects.filter(name=site.name).values_list("key", "name")) == [(site.key, site.name)]
    assert fetch_binary_rows(Site.objects.filter(pk__in=[]).values_list("key")) == []
