"""The options of the commands. Nothing heavy is imported here, because `densa --help` loads them."""
