"""Reads databases of security advisories, in RustSec's format or in OSV's, into the table `advisories`."""
