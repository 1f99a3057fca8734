"""From an output to its scores, and the catalogue of what can be compared."""
