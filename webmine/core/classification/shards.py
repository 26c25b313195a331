"""Dividing a day that is too large for memory into shards, which are classified one at a time.

A shard holds all requests of its visitors, and all visitors of its agents, because address changes are linked within
an agent. What a day shows of the site itself, such as its links and frames, is inferred from each shard alone. Bots are
still labelled from the visits of all shards together.
"""

import math
from collections.abc import Iterator

import polars as pl

from webmine.core.base import limits
from webmine.core.base.blocks import pack_blocks, unpack_blocks
from webmine.core.base.frames import map_distinct
from webmine.core.base.memory import release_free_memory
from webmine.core.classification.agents import hash_agents
from webmine.core.classification.request_attributes import get_logged_identity
from webmine.core.classification.rules import Rules
from webmine.core.logs.requests import REQUEST_SCHEMA

SHARD_REQUESTS = 1_500_000  # on average
MAX_AGENT_REQUESTS = 2_000_000  # an agent with more is divided by address

c = pl.col


def needs_shards(day_request_count: int) -> bool:
    return day_request_count > limits.MAX_UNSHARDED_DAY_REQUESTS


def iter_shards(blocks: list[bytes], rules: Rules) -> Iterator[list[bytes]]:
    """Yield the blocks of each non-empty shard of one day. `blocks` is emptied, so that each is in memory once."""
    release_free_memory()
    shard_numbers = assign_shards(blocks, rules)
    shard_blocks: dict[tuple[object, ...], list[bytes]] = {}
    while blocks:
        requests = unpack_blocks([blocks.pop(0)], REQUEST_SCHEMA)
        requests, shard_numbers = requests.hstack([shard_numbers[: len(requests)]]), shard_numbers[len(requests) :]
        parts = requests.partition_by("shard", as_dict=True, include_key=False)
        for key, block in zip(parts, pack_blocks(parts.values()), strict=True):
            shard_blocks.setdefault(key, []).append(block)
    for key in list(shard_blocks):
        yield shard_blocks.pop(key)


def assign_shards(blocks: list[bytes], rules: Rules) -> pl.Series:
    """Return the `shard` of each request in `blocks`. It does not depend on the order of the requests."""
    identity_columns = [] if rules.visitor == "address" else [rules.visitor, "time"]
    schema = pl.Schema({name: REQUEST_SCHEMA[name] for name in ("agent", "address", "person", *identity_columns)})
    requests = unpack_blocks(blocks, schema)
    agents = requests["agent"].value_counts()
    agents = agents.select(
        "agent", browser=hash_agents(agents["agent"]), part_count=(c("count") - 1) // MAX_AGENT_REQUESTS + 1
    )

    def look_up_agents(texts: pl.Series) -> pl.DataFrame:
        rows = texts.cast(pl.Categorical).to_frame("agent")
        return rows.join(agents, on="agent", nulls_equal=True, maintain_order="left").drop("agent")

    shard_count, address = math.ceil(len(requests) / SHARD_REQUESTS), c("address").fill_null(0)
    # A null and an empty agent both hash to 0, and at one address they are one visitor.
    client_key = pl.when(c("browser") == 0).then(address).otherwise(c("browser") + address % c("part_count"))
    shard = (pl.coalesce(get_logged_identity(rules), client_key) % shard_count).cast(pl.UInt16).alias("shard")
    # A cookie or a user name also identifies the client's other requests, so it needs the whole day at once.
    slices = requests.iter_slices(len(requests) if identity_columns else SHARD_REQUESTS)
    return pl.concat(
        rows.with_columns(*map_distinct(rows["agent"], look_up_agents), day=0).select(shard).to_series()
        for rows in slices
    )
