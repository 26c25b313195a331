"""Daily rollups of all requests, and the tables of bots and health that are computed from them."""
