"""Run Python with these arguments, and print its wall time in s and peak memory in MB (Linux)."""

import resource
import subprocess
import sys
import time

start = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
