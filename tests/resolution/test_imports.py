import subprocess
import sys


def test_resolving_and_auditing_do_not_wait_for_polars():
    program = "import sys, cratehouse.resolution.resolver, cratehouse.audit.run; print('polars' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
