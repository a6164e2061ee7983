"""The queries that the benchmark times."""

# Every view that has a `root`, filtered to one, and every macro about one crate that resolves no other.
ABOUT_ONE_CRATE = (
    "FROM crates WHERE crate = 'reqwest'",
    "FROM lockfiles WHERE root = 'reqwest'",
    "FROM lockfiles WHERE crate = 'reqwest'",
    "FROM lockfile_edges WHERE root = 'reqwest'",
    "FROM lockfile_licenses WHERE root = 'reqwest'",
    "FROM exposure WHERE root = 'reqwest'",
    "FROM unfixable_exposure WHERE root = 'reqwest'",
    "FROM rust_version_conflicts WHERE root = 'reqwest'",
    "FROM duplicate_packages WHERE root = 'reqwest'",
    "FROM enabled_features('reqwest', NULL, ['json'])",
    "FROM enabled_dependencies('reqwest', NULL, ['json'])",
    "FROM dependency_paths('reqwest', 'libc')",
    "FROM release_changes('tokio')",
    "FROM dependents('serde', any_release := true)",
    "FROM transitive_dependents('serde')",
    "FROM potential_dependents('serde', any_release := true)",
    "FROM dependent_versions('rand')",
    "FROM dependents_by_version('rand')",
    "FROM dependents_without_defaults('serde')",
    "FROM holdouts('rand')",
    "FROM lockfile_holdouts('rand')",
    "FROM feature_requests('serde')",
    "FROM feature_usage('serde')",
    "FROM feature_impact('serde', 'derive')",
    "FROM rust_version_impact('serde', '1.70')",
)
ABOUT_THE_REGISTRY = (
    "FROM yank_impact('lazy_static', '0.2.11')",
    "FROM broken_by_yanks",
    "FROM duplicate_packages",
    "FROM rust_version_distribution",
    "FROM shared_links",
)
WITH_A_THOUSAND_DEPENDENTS = """
    SELECT crate FROM crates JOIN features USING (crate) WHERE version = default_version AND feature = 'default'
    ORDER BY abs(dependent_count - 1000), crate LIMIT 1"""
# The questions about who depends on that crate, whose name takes the place of the braces.
REVERSE = (
    *("FROM dependents('{}')", "FROM dependent_versions('{}')", "FROM dependents_by_version('{}')"),
    *("FROM dependents_without_defaults('{}')", "FROM holdouts('{}')", "FROM feature_requests('{}')"),
    *("FROM feature_usage('{}')", "FROM feature_impact('{}', 'default')"),
)
PLAIN_RESOLVE = "FROM resolve('reqwest', with_features := ['json'])"
DATED = (
    "FROM resolve('reqwest', with_features := ['json'], as_of := '2024-06-01')",
    "FROM dependents_by_month('serde')",
    "FROM release_cadence('tokio')",
    "FROM lockstep_crates('tokio')",
)
# The analytic views, for one crate and then for the whole registry. They run on a warehouse with publish times.
ANALYSIS = (
    "FROM reach WHERE crate = 'serde'",
    "FROM requirement_lag WHERE crate = 'reqwest'",
    "FROM requirement_lag WHERE dependency = 'serde'",
    "FROM lockfile_lag WHERE root = 'reqwest'",
    "FROM upgrade_diff('reqwest', '0.11.27', '0.12.23')",
    "FROM time_to_fix('RUSTSEC-2020-0071')",
    "FROM reach",
    "FROM requirement_lag",
    "FROM lockfile_lag",
    "FROM registry_by_month",
)
