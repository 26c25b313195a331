"""Profile pages and tables. `apps.analysis` mines and stores the profiles."""
