"""The replay as machine code, for large traces.

There is one set of rules. The NumPy replay is run once on *staged* arrays, which note each
operation instead of doing it, and the notes are printed as vector loops. Those loops only ever
find a block clean. A block with a violation, a possible overflow or anything else unusual is
replayed by NumPy, which words every complaint.
"""
