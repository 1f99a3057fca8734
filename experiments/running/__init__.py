"""Jobs: the worker process, the queue, resume, replay and clusters."""
