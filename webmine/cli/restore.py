"""Restore a backup into an empty installation.

With DATABASE_URL set, this moves the data to that database.
"""

import argparse
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument("--replace", action="store_true", help="delete the existing sites and accounts")


def run(args: argparse.Namespace) -> None:
    from apps.maintenance.backups import restore_backup

    manifest = restore_backup(args.file, args.replace)
    print(f"Restored the backup of {manifest.made:.10}.", file=sys.stderr)
