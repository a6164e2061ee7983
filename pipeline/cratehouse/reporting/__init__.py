"""Makes the HTML pages of `cratehouse report`: the reports, which query the tables, and the catalog of those tables."""
