"""Set an account's password, and log it out everywhere.

It prompts for the password on a terminal, and otherwise reads the first line of standard input.
"""

import argparse
import sys
from getpass import getpass

from webmine.core.base.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("user", metavar="USER", nargs="?", help="the account's name (default: the administrator)")


def run(args: argparse.Namespace) -> None:
    from django.contrib.auth.forms import SetPasswordForm
    from django.contrib.auth.models import User

    from apps.accounts.throttle import unlock_account

    lookup = {"username__iexact": args.user} if args.user else {"is_superuser": True}
    user = User.objects.filter(**lookup).order_by("pk").first()
    if user is None:
        names = ", ".join(User.objects.order_by("username").values_list("username", flat=True))
        raise UserError(f"The accounts are: {names}." if names else "There is no account yet. Run `webmine up`.")
    password, confirmation = _read_password(user.username)
    form = SetPasswordForm(user, {"new_password1": password, "new_password2": confirmation})
    if not form.is_valid():
        raise UserError(" ".join(map(str, next(iter(form.errors.values())))) if password else "No password was given.")
    form.save()
    unlock_account(user.username)
    print(f"The password of {user.username} is changed.", file=sys.stderr)


def _read_password(username: str) -> tuple[str, str]:
    """Return the password and its confirmation."""
    if not sys.stdin.isatty():
        password = sys.stdin.readline().rstrip("\r\n")
        return password, password
    try:
        return getpass(f"New password for {username}: "), getpass("Repeat the password: ")
    except EOFError:
        return "", ""
