"""Raw data in, a good model out: the Auto estimators, and how they choose what to train."""
