"""Other tools' sampler settings, read as chains."""
