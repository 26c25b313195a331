"""The views of sites, sessions, imports, rules and settings."""
