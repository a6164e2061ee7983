-- One row per distinct requirement on a crate of this index. Dependencies from another registry are left out.
-- key: dependency, req
-- references: (dependency, best_version) -> versions (crate, version)
-- column match_count: How many releases satisfy it, yanked ones included. NULL for an invalid requirement.
CREATE TABLE requirements AS
SELECT dependency, req, match_count, best_version FROM internal.picks;
