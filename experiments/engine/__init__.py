"""The door to llama.cpp: model files, models, contexts, the graph hook and the thread pool."""
