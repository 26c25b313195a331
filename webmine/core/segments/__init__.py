"""Selecting sessions: by period, attribute, path or goal."""
