"""Log formats: `builtin` declares the known ones, and the other modules implement their types."""
