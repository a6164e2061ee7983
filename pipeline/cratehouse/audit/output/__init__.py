"""Turns an audit into text, SARIF, or rows of the `project_*` tables. The templates of `fix` are here too."""
