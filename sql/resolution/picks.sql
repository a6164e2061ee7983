-- One row per distinct requirement on this index, with the number of releases that match it and Cargo's first choice.
-- key: dependency, req
-- one row per: internal.wanted
-- column match_count: How many releases satisfy it, yanked ones included. NULL for an invalid requirement.
-- column candidate_count: How many of those Cargo may choose.
-- column has_valid_match: Whether one of those is valid, even if it is yanked.
CREATE TABLE internal.picks AS
WITH all_wanted AS MATERIALIZED (FROM internal.wanted)

FROM internal.picks_among('all_wanted', 'versions');
