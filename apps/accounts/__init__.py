"""User accounts, login, invitations and the management of members."""
