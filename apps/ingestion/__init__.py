"""Uploads, imports, rules, retention and watched directories: all that changes a site's requests and sessions."""
