"""Says which tests `make test` runs, beyond those that are not marked `slow`. `make test-all` runs every test.

Names are relative to `tests/`. A name that matches no test fails `test_selection.py`.
"""

# A test with one of these fixtures builds a warehouse of its own or starts a server or a browser, so it is slow.
SLOW_FIXTURES = {"warehouse", "outdated", "prefect_home", "minio", "browser"}

# One run against each real service. They get the marker `real_run`.
REAL_RUNS = {
    "orchestration/test_flow.py::test_a_run_has_a_task_per_table_with_logs_and_row_counts": "Prefect",
    "sources/test_git.py::test_every_commit_is_history_also_across_a_squash": "git",
    "sources/sparse/test_sparse.py::test_history_records_the_registry_and_not_the_crawl": "HTTP",
}

# One slow test for each area that quick tests do not reach. They get the marker `everyday`.
EVERYDAY_TESTS = {
    "builder/notifying/test_outbox.py::test_what_could_not_be_sent_goes_with_the_next_run",
    "builder/test_refresh_equals_rebuild.py::test_a_change_to_a_crate_that_was_backed_out_of_is_noticed",
    "ingest/index/test_history.py::test_snapshots_are_compared",
    "storage/test_building.py::test_a_folder_serves_as_a_store",
    "warehouse/test_formats.py::test_the_first_reader_upgrades_a_folder_once_and_its_history_goes_on",
    "warehouse/test_interruptions.py::test_a_second_build_is_refused_and_harms_nothing",
    "warehouse/test_sealing.py::test_a_model_with_a_cte_named_crates_gives_all_dependents",
}

# These files are slow only for the warehouse that their tests share. Their tests get the marker `everyday` too,
# except for those that are slow by themselves: by a fixture above, by a marker of their own, or by `SLOW_TESTS`.
EVERYDAY_FILES = {
    "audit/test_audit.py",
    "audit/test_cargo_settings.py",
    "audit/test_cases.py",
    "audit/test_fixes.py",
    "audit/test_plans.py",
    "audit/test_reach.py",
    "audit/test_repositories.py",
    "audit/test_settings.py",
    "audit/test_writing.py",
    "cli/test_changes.py",
    "cli/test_commands.py",
    "cli/test_describe.py",
    "cli/test_preview.py",
    "cli/test_resolve.py",
    "exporting/test_locked.py",
    "exporting/test_warehouse_file.py",
    "ingest/dump/test_dump.py",
    "ingest/index/test_registries.py",
    "models/test_models.py",
    "models/test_rehearsal.py",
    "reporting/test_report.py",
    "resolution/test_connections.py",
    "sources/sparse/test_sparse.py",
    "sources/test_mirror.py",
    "test_attach.py",
    "test_docs.py",
}
SLOW_TESTS = {
    "audit/test_audit.py::test_memory_grows_with_the_length_of_a_chain_and_not_with_its_square",
    "sources/sparse/test_sparse.py::test_a_passing_fault_is_retried_and_a_lasting_one_is_an_error",
    "test_attach.py::test_dbt_builds_models_that_resolve",
}
