-- The rows of `upgrade_diff`, after a `call` that tells one upgrade from another. The table `locked` has the rows that
-- `resolve` gives for both releases of each `call`, and `is_new` says which of the two a row belongs to.
CREATE MACRO internal.package_changes(locked) AS TABLE
WITH lockfiles_compared AS (
    SELECT
        call,
        list({crate: crate, version: version, is_new: is_new}) FILTER (is_built) AS packages,
        min(concat(
            '`', crate, ' ', version, '` ',
            CASE status WHEN 'unresolvable' THEN 'cannot be resolved: ' ELSE 'has no exact lockfile here: ' END, reason
        )) FILTER (depth = 0 AND status <> 'exact') AS doubt
    FROM query_table(locked)
    GROUP BY call
),

-- The check yields the packages, so that no filter of the caller's can get ahead of it.
built AS (
    SELECT call, unnest(CASE WHEN doubt IS NULL THEN packages ELSE error(doubt) END, recursive := true)
    FROM lockfiles_compared
),

-- A lockfile holds at most one version of each compatible range.
by_range AS (
    SELECT
        call,
        crate,
        min(version) FILTER (NOT is_new) AS old_version,
        min(version) FILTER (is_new) AS new_version
    FROM (SELECT *, internal.version_parts(version) AS parts FROM built)
    GROUP BY call, crate, compatible_range(parts.major::UBIGINT, parts.minor::UBIGINT, parts.patch::UBIGINT)
),

unpaired AS (
    SELECT
        *,
        (old_version IS NULL OR new_version IS NULL)
            AND count_if(new_version IS NULL) OVER of_crate = 1
            AND count_if(old_version IS NULL) OVER of_crate = 1 AS is_last_pair
    FROM by_range
    WHERE old_version IS DISTINCT FROM new_version
    WINDOW of_crate AS (PARTITION BY call, crate)
),

paired AS (
    SELECT call, crate, min(old_version) AS old_version, min(new_version) AS new_version
    FROM unpaired
    GROUP BY call, crate, CASE WHEN NOT is_last_pair THEN coalesce(unpaired.old_version, unpaired.new_version) END
),

flaws AS (
    SELECT crate, version, list_sort(list(advisory)) AS ids
    FROM affected_versions
    WHERE crate IN (SELECT crate FROM paired)
    GROUP BY crate, version
),

with_flaws AS (
    SELECT call, paired.crate, old_version, new_version, coalesce(old.ids, []) AS old_ids, coalesce(new.ids, []) AS new_ids
    FROM paired
    LEFT JOIN flaws AS old ON old.crate = paired.crate AND old.version = old_version
    LEFT JOIN flaws AS new ON new.crate = paired.crate AND new.version = new_version
)

SELECT
    call,
    crate,
    CASE WHEN old_version IS NULL THEN 'added' WHEN new_version IS NULL THEN 'removed' ELSE 'moved' END AS change,
    old_version,
    new_version,
    CASE WHEN is_checked THEN list_filter(old_ids, lambda _id: NOT list_contains(new_ids, _id)) END AS advisories_closed,
    CASE WHEN is_checked THEN list_filter(new_ids, lambda _id: NOT list_contains(old_ids, _id)) END AS advisories_opened
FROM with_flaws, (SELECT count(*) > 0 AS is_checked FROM advisories)
ORDER BY call, crate, semver_key(coalesce(old_version, new_version));
