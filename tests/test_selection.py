from selection import EVERYDAY_FILES, EVERYDAY_TESTS, REAL_RUNS, SLOW_TESTS
from support import ROOT


def test_every_selected_name_exists():
    """A test that was renamed must not drop out of `make test` unnoticed."""
    for name in (*REAL_RUNS, *EVERYDAY_TESTS, *EVERYDAY_FILES, *SLOW_TESTS):
        file, _, function = name.partition("::")
        assert (f"def {function}(" if function else "def test_") in (ROOT / "tests" / file).read_text(), name
