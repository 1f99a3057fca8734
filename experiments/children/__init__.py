"""Child processes. Each answers one pickled request at a time over its standard streams."""
