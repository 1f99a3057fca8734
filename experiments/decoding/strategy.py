from experiments.decoding.method import MAIN

__all__ = ["MAIN"]
