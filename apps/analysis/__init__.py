"""Results of analyses: how they are computed, stored, cached and exposed as tables."""
