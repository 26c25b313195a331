"""Request and session partitions: their models, and how they are locked, written and loaded."""
