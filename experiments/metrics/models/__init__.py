"""Scores that a further model gives: the judge and the embedder."""
