"""From a codelet's source to a host library.

clang's front end turns the source into unoptimised LLVM IR. Python reads the fields from its debug
records, makes each rounding to half explicit, and adds the checks. Only then is it optimised, so
that no fault is optimised away and no speculated load is mistaken for one.
"""
