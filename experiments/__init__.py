"""What is run and measured. Not a public API: use the workbench package."""
