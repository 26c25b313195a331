"""Reading large values from PostgreSQL."""

from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import QuerySet


def fetch_binary_rows(queryset: QuerySet[Any, Any]) -> list[tuple[Any, ...]]:
    """Return the rows of `queryset`, a `values_list` of plain columns, as tuples.

    Django uses the text format, in which `bytea` is twice the size.
    """
    try:
        statement, parameters = queryset.query.sql_with_params()
    except EmptyResultSet:
        return []
    with connection.cursor() as cursor, connection.wrap_database_errors:
        return list(cursor.cursor.execute(statement, parameters, binary=True))
