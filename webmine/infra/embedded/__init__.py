"""The PostgreSQL and Redis servers that webmine installs and runs unless the environment names others."""
