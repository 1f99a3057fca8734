"""From a machine's topology to a CPU plan, applied and read back."""
