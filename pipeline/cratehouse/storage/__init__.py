"""A warehouse on object storage. `docs/buckets.md` describes what lies in a store, and what is promised about it.

`client` talks to the store, and `records` reads what it holds. `writing`, `top` and `sweeping` change it. `reading` and
`cache` serve queries, and `downloading` brings a snapshot into a data folder.
"""
