"""Numbers in, numbers out: layers, losses, optimisers and the training loop."""
