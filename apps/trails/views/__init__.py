"""Views of the trails app."""
