"""How the solver reads the warehouse."""

from cratehouse import connect
from cratehouse.resolution import Resolver


def test_a_requirement_is_only_text(sample):
    with connect(sample.data) as db:
        resolver = Resolver(db)
        assert not any(map(resolver.is_requirement, ["'", '"]', "\\", "1\0", "ü", "1.0.0'); --"]))
        assert (resolver.matches("^1.2", "1.3.0"), resolver.matches("^1.4", "1.3.0")) == (True, False)
