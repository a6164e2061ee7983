-- The rows of `internal.picks` as they were at `moment`, with today's yanks. NULL means now.
CREATE MACRO internal.picks_at(moment) AS TABLE
WITH
-- With a constant `moment`, the planner drops one of the two ways to the picks.
dated AS NOT MATERIALIZED (SELECT internal.utc(moment) AS until WHERE moment IS NOT NULL),
undated AS NOT MATERIALIZED (SELECT true WHERE moment IS NULL),
wanted_then AS NOT MATERIALIZED (SELECT dependency, req FROM internal.picks, dated),
releases_by_then AS NOT MATERIALIZED (
    -- A release without a time counts like any other, and is an error only if it turns up in the answer.
    SELECT versions.* FROM versions, dated WHERE published_at IS NULL OR published_at <= until
)

SELECT picks.* FROM internal.picks, undated
UNION ALL
FROM internal.picks_among('wanted_then', 'releases_by_then');
