"""Brings a snapshot that an earlier release of Cratehouse wrote up to date. No other folder knows the old formats.

`formats` says what each earlier release left out, and is the only file that changes with the schema. `tables` adds that
to the tables which hold input or history, which is all that a build starts from. For readers, `derived` then works out
everything else with today's solver and models. The earlier snapshot itself is never changed.
"""
