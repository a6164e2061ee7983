-- What could not be loaded, what Cargo would refuse, and how certain the lockfiles are.
SELECT 'Records rejected' AS finding, count(*) AS count, count + (SELECT count(*) FROM versions) AS out_of
FROM rejects
UNION ALL
SELECT 'Releases that Cargo refuses', count(invalid_reason), count(*) FROM versions
UNION ALL
SELECT 'Releases without a publish time', count(*) - count(published_at), count(*) FROM versions
UNION ALL
SELECT 'Requirements on a crate that the index lacks', count(*) - count(crate), count(*)
FROM requirements LEFT JOIN crates ON crate = dependency
UNION ALL
SELECT 'Other requirements that no release matches', count(crate) FILTER (match_count = 0), count(*)
FROM requirements LEFT JOIN crates ON crate = dependency
UNION ALL
SELECT 'Lockfiles marked exact', count(*) FILTER (status = 'exact'), count(*) FROM resolutions
UNION ALL
SELECT 'Lockfiles marked approximate', count(*) FILTER (status = 'approximate'), count(*) FROM resolutions
UNION ALL
SELECT 'Lockfiles marked unresolvable', count(*) FILTER (status = 'unresolvable'), count(*) FROM resolutions;
