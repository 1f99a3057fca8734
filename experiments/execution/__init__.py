"""From units of trials to their outcomes, on this machine or on a cluster."""
