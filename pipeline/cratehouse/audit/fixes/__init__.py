"""Finds the change that gets rid of a finding, and one plan for all the findings of a project.

A finding is a locked package that is one of some unwanted releases. `holders` walks up from it, through the parents
whose requirements allow nothing better, to a package that can move or to a requirement of the project's own. That
takes only the declarations of the crates above the package. `trials` then has the solver do what Cargo would do with
the command, which shows conflicts and whatever else changes. `limits` says what a fix must not bring in. `search`
repeats these until the finding is gone, and `fixer` puts the outcome into words. `plan` chains the searches, and
`writing` makes the plan's changes in the project's files.
"""
