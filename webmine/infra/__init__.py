"""Infrastructure: paths, file locks, database helpers, and the embedded PostgreSQL and Redis."""
