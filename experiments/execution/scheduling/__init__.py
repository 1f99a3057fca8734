"""One job generates on a machine at a time: its lock, the line that waits for it, and time slices."""
