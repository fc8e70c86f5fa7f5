"""Features that a table's networks read beside the encoder's: differences, cosines, target means and word scores."""
