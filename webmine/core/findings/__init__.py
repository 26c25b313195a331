"""Statistically tested findings about a site, and changes between two sets of its sessions."""
