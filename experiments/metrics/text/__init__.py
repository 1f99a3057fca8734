"""Metrics that need only the text and its log-probabilities: repetition and degeneration."""
