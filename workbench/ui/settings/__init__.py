"""The forms that are made from the schema."""
