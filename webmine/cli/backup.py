"""Save all sites, accounts and settings in one file, while webmine keeps running."""

import argparse
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument("--replace", action="store_true", help="replace the file if it exists")


def run(args: argparse.Namespace) -> None:
    from apps.maintenance.backups import create_backup

    create_backup(args.file, args.replace)
    print(f"Saved {args.file} ({args.file.stat().st_size:,} bytes).", file=sys.stderr)
