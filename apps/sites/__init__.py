"""Sites, their members and share links, and the permission checks that other apps use."""
