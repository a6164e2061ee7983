"""Tells people when a build fails, or when a problem such as an advisory appears or ends in one of their projects."""
