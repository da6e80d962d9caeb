"""A run's pages to a load: everything that the store will hold of the run, ready to be committed.

1. `reading` parses each page once, and sets its rows aside.
2. `copies` decides which pages count.
3. `assemble` writes their traces op by op, while `tally` sums them up.
"""
