"""A team's own projects: where their files are, what those say, and the history of their findings."""
