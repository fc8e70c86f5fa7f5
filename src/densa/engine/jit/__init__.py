"""What kernels are written in and compiled by. Every use of Numba's private interfaces that devices share is here."""
