"""The browser interface: a folder for each tab, kit for what they share, settings for the forms."""
