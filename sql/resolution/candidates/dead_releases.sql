-- One row per release that cannot be resolved with any features, among those that some requirement could choose.
-- key: rank
-- joins: as written
-- column rank: The release's number in `internal.wanted_releases`.
-- column cause: The requirement without candidates at the far end of the dead end.
CREATE TABLE internal.dead_releases AS
WITH stranded AS MATERIALIZED (
    SELECT rank, requirement AS cause
    FROM internal.firm_needs
    WHERE requirement IN (SELECT requirement FROM internal.supply WHERE candidate_count = 0)
)

-- Left alone, the planner hashes the large tables for reuse in each round, and that cannot spill to disk.
SELECT rank, cause FROM internal.starve('stranded', 'internal.matches', 'internal.supply', 'internal.firm_needs');
