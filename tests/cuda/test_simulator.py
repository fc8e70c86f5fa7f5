import os
import subprocess
import sys
from pathlib import Path


def test_the_kernels_run_in_numbas_simulator():
    command = [sys.executable, "-m", "pytest", "-q", str(Path(__file__).with_name("in_simulator.py"))]
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    assert "3 passed" in result.stdout, result.stdout + result.stderr
