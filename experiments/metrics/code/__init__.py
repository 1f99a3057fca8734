"""The program in an output, and the sandbox that tests it."""
