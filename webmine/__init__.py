"""How people really move through a site, from its access logs."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from webmine.core.base.errors import UserError
    from webmine.notebook import read_table

__all__ = ["UserError", "read_table"]


def __getattr__(name: str) -> object:
    """Import the public names on first use, so that commands do not load pandas."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from webmine import notebook

    return getattr(notebook, name)
