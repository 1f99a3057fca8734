"""The browser interface: one module for each tab, and shared widgets."""
