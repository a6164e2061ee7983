-- The default version's normal dependencies whose requirement keeps them behind their newest release.
SELECT dependency, req, picked_version, newest_version, releases_behind, round(days_behind)::INTEGER AS days_behind
FROM requirement_lag
WHERE crate = $crate AND releases_behind > 0
ORDER BY releases_behind DESC, dependency, req;
