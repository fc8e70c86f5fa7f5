"""Search around the Auto recipe, and keep an ensemble of the best."""
