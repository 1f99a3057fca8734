"""Scripts for developers: checks, generated docs and measurements."""
