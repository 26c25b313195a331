"""Exports of a site: a zip of all tables, a single-file HTML report, and the weekly e-mail."""
