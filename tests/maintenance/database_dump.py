"""The contents of the database as searchable text."""

from io import BytesIO

import polars as pl
from django.apps import apps


def dump_database():
    """Return the values of all rows of all models, with Parquet blocks decoded."""
    models = [model for model in apps.get_models() if model._meta.managed]
    values = [value for model in models for row in model.objects.values_list() for value in row]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    blocks = [item for item in items if isinstance(item, bytes) and item.startswith(b"PAR1")]
    return repr([values, [pl.read_parquet(BytesIO(block)).rows() for block in blocks]])
