-- The releases whose requirement keeps an older range in lockfiles, and the release of each that moved on.
SELECT crate, version, req, lockfile_count, moved_on_version FROM lockfile_holdouts($crate);
