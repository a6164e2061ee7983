"""Makes the HTML page of `cratehouse report` from queries on the public tables and macros."""
