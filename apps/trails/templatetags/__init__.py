"""Template tags of the trails app."""
