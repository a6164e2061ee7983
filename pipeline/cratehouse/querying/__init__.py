"""What `sql` and `describe` do with an open warehouse."""
