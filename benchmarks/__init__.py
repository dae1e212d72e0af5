"""Time each public call beside its R or Python peer. Run `make bench`, or `python -m benchmarks --help`."""
