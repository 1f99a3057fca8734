"""The worker process, the only place where a model runs for a job. It never touches the database."""
