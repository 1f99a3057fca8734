"""Sampler stages, their registry and the chain that runs them."""
