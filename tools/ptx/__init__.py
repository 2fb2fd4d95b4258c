"""Compiles the CUDA kernels to PTX, and writes their Go bindings."""
