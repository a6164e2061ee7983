-- Whether the lockfile below is Cargo's (`exact`), Cargo fails too (`unresolvable`), or there is no promise
-- (`approximate`).
SELECT version, status, package_count, reason FROM resolutions WHERE crate = $crate;
