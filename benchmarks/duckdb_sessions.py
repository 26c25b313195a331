"""A baseline for `speed.py`: sessions from a combined log with DuckDB and simple rules.

python benchmarks/duckdb_sessions.py LOG OUTPUT.parquet

It drops declared bots and assets, and splits each visitor's views after 30 idle minutes. Unlike webmine it stores no
requests, and detects no disguised bots, prefetches or client-side navigation.
"""

import sys

import duckdb

SESSIONS_SQL = r"""
    WITH views AS (
        SELECT hash(address, agent) AS visitor, strptime(time, '[%d/%b/%Y:%H:%M:%S') AS time,
            split_part(split_part(request, ' ', 2), '?', 1) AS page
        FROM read_csv(
            $log, delim = ' ', quote = '"', escape = '\', header = false, auto_detect = false, ignore_errors = true,
            columns = {
                address: 'TEXT', identity: 'TEXT', user: 'TEXT', time: 'TEXT', zone: 'TEXT', request: 'TEXT',
                status: 'INTEGER', size: 'TEXT', referrer: 'TEXT', agent: 'TEXT'
            }
        )
        WHERE status IN (200, 304) AND request LIKE 'GET %' AND NOT regexp_matches(agent, '(?i)bot|crawl|spider')
            AND NOT regexp_matches(request, '\.(css|js|png|jpe?g|gif|svg|ico|woff2?)[? ]')
    ), boundaries AS (
        SELECT *, coalesce(time - lag(time) OVER (PARTITION BY visitor ORDER BY time) > INTERVAL 30 MINUTE, true)
            AS is_first
        FROM views
    ), numbered AS (
        SELECT *, sum(is_first::INTEGER) OVER (PARTITION BY visitor ORDER BY time) AS session FROM boundaries
    )
    SELECT visitor, min(time) AS start, list(page ORDER BY time) AS pages FROM numbered GROUP BY visitor, session
"""

if __name__ == "__main__":
    duckdb.sql(SESSIONS_SQL, params={"log": sys.argv[1]}).write_parquet(sys.argv[2])
