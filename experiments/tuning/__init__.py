"""The search over settings. It only submits jobs."""
