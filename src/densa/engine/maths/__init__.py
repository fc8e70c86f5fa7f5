"""Each formula and rule of training, stated once for every device to compile."""
