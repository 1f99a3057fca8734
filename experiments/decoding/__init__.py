"""The token loop, beam search, batched decoding and text."""
