-- One row per row of `exposure` whose root is in the dump. Built packages come first, by the root's downloads.
-- column advisory: The advisory's identifier, such as `RUSTSEC-2020-0071`.
-- column kind: The advisory's kind: `vulnerability`, `unsound`, `unmaintained` or `notice`.
-- column downloads: How often the root was downloaded, in all its versions.
-- column recent_downloads: The root's downloads in the dump's last 90 days.
CREATE VIEW exposure_by_downloads AS
SELECT root, root_version, downloads, recent_downloads, advisory, exposure.crate, version, kind, depth, is_built
FROM exposure
JOIN crate_metadata ON crate_metadata.crate = root
ORDER BY is_built DESC, downloads DESC, root, advisory, exposure.crate, version;
