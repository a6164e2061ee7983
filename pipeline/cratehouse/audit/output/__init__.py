"""An audit as a table, JSON or SARIF, and as rows of the `project_*` tables."""
