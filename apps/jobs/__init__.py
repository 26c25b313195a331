"""Background jobs: the task registry, queues, execution, subtasks and recovery."""
