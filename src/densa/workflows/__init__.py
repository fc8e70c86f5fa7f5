"""Whole jobs from files to files. Each returns plain data.

Import the module of the job that you need: this one stays empty, so that `options` loads without NumPy or pandas.
"""
