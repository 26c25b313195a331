"""Goals and funnels."""
