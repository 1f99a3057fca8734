"""The Playground: one prompt, a few configurations, and their outputs side by side."""
