"""Backups, health checks, and upgrades of the data that earlier releases stored."""
