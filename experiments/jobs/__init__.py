"""A job's life: the queue, cancelling, resuming, replaying and scoring again."""
