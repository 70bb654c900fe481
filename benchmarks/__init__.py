"""The benchmarks. `python -m benchmarks` lists the suites."""
