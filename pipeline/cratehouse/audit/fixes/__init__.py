"""Finds the change that gets rid of a finding.

A finding is a locked package that is one of some unwanted releases. `holders` walks up from it, through the parents
whose requirements allow nothing better, to a package that can move or to a requirement of the project's own. That
takes only the declarations of the crates above the package. `trials` then has the solver do what Cargo would do with
the command, which shows conflicts and whatever else changes. `search` repeats the two until the finding is gone.
"""
