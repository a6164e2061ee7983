"""Cargo's lockfiles. `kernel/` is the search itself, and the rest feeds it and reads its results.

| Caller | Starts at |
|---|---|
| The build | `all_crates.resolve_crates` |
| SQL on a connection from `cratehouse.connect` | `macros.install` |
| Python | `solving.solve` and `solving.solve_project` |
"""
