"""Traffic totals, and traffic by page and by source."""
