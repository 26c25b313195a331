"""The views of authentication and of a site's members."""
