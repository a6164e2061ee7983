-- One row per distinct requirement on this index, with what there is to satisfy it.
-- column match_count: How many releases satisfy it, yanked ones included. NULL for an invalid requirement.
-- column candidate_count: How many of those Cargo may choose.
-- column has_valid_match: Whether one of those is valid, even if it is yanked.
CREATE TABLE internal.picks AS
WITH all_wanted AS MATERIALIZED (SELECT DISTINCT dependency, req FROM internal.uses)

FROM internal.picks_among('all_wanted', 'versions');
