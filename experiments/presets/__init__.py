"""Bundled experiment files and prompt sets."""
