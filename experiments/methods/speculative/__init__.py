"""Speculative decoding: guess several tokens, and check them all in one forward pass."""
