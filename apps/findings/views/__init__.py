"""The pages of findings and changes."""
