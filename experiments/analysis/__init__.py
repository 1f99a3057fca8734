"""Quality metrics and statistics, as pure functions."""
