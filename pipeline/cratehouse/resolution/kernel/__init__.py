"""Cargo's search for a lockfile, over arrays of integers.

A *need* is a declared dependency together with the features asked of it. The search keeps a queue of needs, and takes
the one with the fewest *candidates* first. It *activates* the first candidate that does not conflict with an active
release, which queues the needs that the candidate has under those features. Where another candidate was left, it saves
a *backtrack frame*. When a need runs out of candidates, the active releases that are to blame are learned as a
*conflict*, and the search backtracks to the last frame before the newest of them.

Cargo blames releases and never their features, so it can jump over a choice that would have helped. Its answer
therefore depends on exactly what it learns and how far it jumps, and this search learns and jumps as Cargo does.
Nothing learned from one root is kept for the next, so an answer does not depend on which roots are solved together.

| Module | Holds |
|---|---|
| `memory` | The kinds of array that the others declare |
| `index` | The releases, their dependencies and their features |
| `cache` | What is worked out once for many roots |
| `candidates` | The releases that a requirement may choose, in order |
| `features` | What a request for features turns on, and the needs that follow |
| `context` | The active releases, with their features and edges |
| `queue` | The needs that wait |
| `conflicts` | Who is to blame for a failure, and what was learned |
| `failures` | What a failure is explained by |
| `search` | The search itself |
| `hopeless` | The needs that no lockfile can satisfy |
| `fixes` | The search for a lockfile without some releases, which misses none |
| `builds` | Which packages of a lockfile a build compiles, and with which features |
| `lockfiles` | Runs the search for each root, and writes down the result |

Each module extends the class of the one before with the fields that it owns, and its functions take that state as `s`.
They run as they stand in Python, and `engine/compiling.py` gives the same functions to Numba. So they use only
integers, the arrays of `s`, and each other. Everything is numbered from 1, and 0 means none.
"""
