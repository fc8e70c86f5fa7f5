"""Tables: delimited text, workbooks, JSON and frames."""
