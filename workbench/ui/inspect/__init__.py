"""The Inspector: a stored generation token by token, and what each stage did to each."""
