"""How long each time chunk of compiled work is, and whether helper threads take part in it."""

PROBE_SECONDS = 0.001
CHUNKS_BETWEEN_PROBES = 4


class Autotuner:
    """Sizes chunks of work from the speed so far, and races the team against the leader alone.

    Whether threads pay on a small network depends on how far apart their cores are and on what else is running, and
    both change. No result depends on the choice, so it is simply measured.
    """

    def __init__(self, rows_per_second: float, *, races: bool) -> None:
        self._speeds = {True: rows_per_second, False: rows_per_second}
        self._races, self._n_chunks = races, 0

    def next(self, seconds: float) -> tuple[bool, int]:
        """Whether to use the team for the next chunk, and how many rows it should have."""
        number, together = self._n_chunks, not self._races or self._speeds[True] >= self._speeds[False]
        self._n_chunks += 1
        # The first chunk also pays for cold caches and starting threads, so the race is the next two.
        if self._races and (number < 3 or number % (CHUNKS_BETWEEN_PROBES + 1) == 0):
            together, seconds = number != 1 if number < 3 else not together, min(seconds, PROBE_SECONDS)
        return together, int(self._speeds[together] * (seconds if number else min(seconds, 0.01))) + 1

    def record(self, together: bool, n_rows: int, seconds: float) -> None:
        self._speeds[together] = n_rows / max(seconds, 1e-7)
