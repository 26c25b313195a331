"""The exception for expected failures."""

from collections.abc import Iterator
from contextlib import contextmanager


class UserError(Exception):
    """A request that cannot be fulfilled. The message is shown to the user, so it names the cause and the fix.

    `field` is the name of the form field that caused it. A page shows the message beside that field.
    """

    def __init__(self, message: str, *, field: str = "") -> None:
        super().__init__(message)
        self.field = field


@contextmanager
def attribute_errors_to(field: str) -> Iterator[None]:
    """Set `field` on a `UserError` that the block raises without one."""
    try:
        yield
    except UserError as error:
        error.field = error.field or field
        raise
