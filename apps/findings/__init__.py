"""Findings (what to fix on a site) and changes (what differs between two periods or segments)."""
