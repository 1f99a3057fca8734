"""Running generated code with its tests, confined by the kernel."""
