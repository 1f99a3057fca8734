"""Finding the answer that an output states, and comparing it with the expected one."""
