"""glassgrad compared with its peers: `python -m benchmarks --help`.

`workloads/` defines what is computed, `frameworks/` how each library computes it, and `measure`
how it is checked and timed. `cases` and `sweep` list the comparisons, and `report` prints them.
"""
