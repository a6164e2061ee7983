"""`cratehouse report`: queries on the public views, drawn as one HTML page."""
