-- One row per requirement, with Cargo's pick among all releases.
-- key: requirement
-- column requirement: The hash of the dependency and its `req`.
-- column release: The hash of the picked release, or NULL.
-- column live_count: How many candidates are no dead end.
-- column problem: What stands in the way of the highest candidate, or NULL.
CREATE TABLE internal.picks AS
SELECT requirement, dependency, release, live_count, problem FROM internal.choose('internal.wanted_releases');
