"""Embeddings as a trial stores them, and what several of them say together."""

import base64
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]


def packed(vector: Vector) -> str:
    """As base64 of half floats: 1 kB for 384 numbers, which moves a cosine by less than 0.001."""
    return base64.b64encode(vector.astype("<f2").tobytes()).decode()


def unpacked(text: str) -> Vector:
    return np.frombuffer(base64.b64decode(text), "<f2").astype(np.float32)


def vendi_score(vectors: Sequence[Vector]) -> float:
    """Friedman and Dieng (2023): the exponential of the entropy of the cosine matrix's eigenvalues.

    It is 1 for equal vectors, and their number for vectors at right angles to each other.
    """
    matrix = np.array(vectors, np.float64)
    matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
    shares = np.linalg.svd(matrix, compute_uv=False) ** 2 / len(matrix)
    shares = shares[shares > 1e-12]
    return round(float(np.exp(-shares @ np.log(shares))), 9)
