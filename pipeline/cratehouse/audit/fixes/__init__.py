"""Finds the change that gets rid of a finding, and one plan for all the findings of a project.

- `unwanted` says which releases a finding rules out, and `harms` which ones a fix must not bring in.
- `search` has the solver find the nearest lockfile without them, and the requirements that must be raised for it.
- `commands` turns the difference between the two lockfiles into `cargo update` commands, and replays them.
- `fixer` looks for the least harmful fix of one finding, and `causes` says why there is none.
- `plan` makes the same search for all findings at once.
"""
