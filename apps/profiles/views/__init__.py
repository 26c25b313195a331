"""Views of the profile pages."""
