"""From classified requests to sessions, and simple queries on sessions."""
