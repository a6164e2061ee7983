"""The registry index: from its files to the tables of releases and their history."""
