import pytest

from cratehouse.parsing.lockfile import parse_lockfile

LOCKFILE = """[[package]]
name = "log"
version = "2.0.0"

[[package]]
version = "1.0.0"
\t'name'='log'
[[package]]
# name = "app"
name = "app"
version = "0.1.0"
"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_each_package_has_the_line_that_names_it(line_end):
    lines = parse_lockfile(LOCKFILE.replace("\n", line_end).encode(), "Cargo.lock").lines
    assert {str(package): line for package, line in lines.items()} == {"log 2.0.0": 2, "log 1.0.0": 7, "app 0.1.0": 10}
