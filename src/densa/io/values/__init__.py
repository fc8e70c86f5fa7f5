"""The cells of one column, as numbers, dates, labels or text."""
