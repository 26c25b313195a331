"""Algorithms on arrays and frames. This package does not import Django, and its only I/O is reading logs."""
