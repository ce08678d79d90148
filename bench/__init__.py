"""Benchmarks of Cleave against its peers. Run them with scripts/bench."""
