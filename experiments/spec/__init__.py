"""Settings, experiment files, prompt sets, and their expansion into trials."""
