"""From scores to estimates and verdicts."""
