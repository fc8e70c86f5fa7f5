"""What a table gets beside its encoding: differences, cosines, target means, word scores and trends."""
