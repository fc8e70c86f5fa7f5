"""Files of arrays: NumPy's, HDF5 and IDX."""
