"""The pages of trails and paths, next-page prediction, and saved trail runs."""
