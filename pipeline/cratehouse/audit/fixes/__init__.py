"""Finds the change that gets rid of a finding, and one plan for all the findings of a project.

A finding is a locked package whose release is unwanted, for example because an advisory affects it.

- `holders` walks up from that package, through the parents whose requirements allow nothing better, until it reaches a
  package that can be updated or a requirement of the project's own.
- `trials` has the solver do what Cargo would do with a command. That shows conflicts, and whatever else would change.
- `limits` says which releases a fix must not bring in.
- `search` repeats these steps until the finding is gone, and `fixer` describes the outcome.
- `plan` combines the fixes of all findings, and `writing` makes the plan's changes in the project's files.
"""
