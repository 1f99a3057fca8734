"""Rotary position embedding outside ggml: the NumPy reference and OpenCL kernels."""
