"""Start the dashboard, its workers and its services, until Ctrl-C."""

import argparse
from ipaddress import ip_address

USES_REDIS = True
DEFAULT_PORT = 8000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=parse_port, default=DEFAULT_PORT, help="0 picks a free port (%(default)s)")
    parser.add_argument(
        "--host", type=ip_address, default="127.0.0.1", help="the address to listen on; 0.0.0.0 is all (%(default)s)"
    )
    parser.add_argument("--no-browser", action="store_true", help="do not open the dashboard in a browser")


def parse_port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"must be a number from 0 to 65535, not “{text}”")
    return int(text)


def run(args: argparse.Namespace) -> None:
    from webmine.runtime.supervisor import run_dashboard

    run_dashboard(str(args.host), args.port, args.servers, open_browser=not args.no_browser)
