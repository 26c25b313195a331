"""A synthetic coffee shop site and its access log."""
