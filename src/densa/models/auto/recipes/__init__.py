"""The settings that the Auto estimators choose: rules on the data's kind and size, and nothing else.

Nothing here may look at the machine, or the same seed would give different models on different core counts. Where no
other reason is given, a constant was chosen on the validation rows of the data sets in docs/accuracy.md.
"""
