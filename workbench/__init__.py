"""Decoding Workbench."""
