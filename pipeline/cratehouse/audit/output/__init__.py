"""Turns an audit into text or SARIF. The templates of `fix` are here too."""
