"""What `workbench bench` runs."""
