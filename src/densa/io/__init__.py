"""Files to a `Dataset`."""
