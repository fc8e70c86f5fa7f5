"""Raw tables, images and texts to a matrix."""
