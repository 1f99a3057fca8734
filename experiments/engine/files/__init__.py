"""From a model's name to a GGUF file on disk: download, conversion and the cache."""
