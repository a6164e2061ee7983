import pytest

from support import Warehouse, dep, release


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    dependencies = [
        dep("always"),
        dep("implied", optional=True),
        dep("hidden", optional=True),
        dep("nick", "^2", optional=True, package="real"),
        dep("tester", kind="dev"),
    ]
    features = {
        "default": ["ping"],
        "ping": ["pong"],
        "pong": ["ping", "always/std", "tester/std"],
        "strong": ["implied/std"],
        "renamed": ["nick"],
    }
    features2 = {"secret": ["dep:hidden"], "deep": ["hidden/std"], "weak": ["implied?/std"]}
    records = [release("demo", "1.0.0", *dependencies, features=features, features2=features2, v=2), release("other")]
    return Warehouse(tmp_path_factory.mktemp("features") / "data").load(*records)


@pytest.mark.parametrize(
    ("wanted", "defaults", "features", "aliases"),
    [
        ([], False, [], ["always"]),
        ([], True, ["default", "ping", "pong"], ["always"]),
        (["strong"], False, ["implied", "strong"], ["always", "implied"]),
        (["weak"], False, ["weak"], ["always"]),
        (["weak", "implied"], False, ["implied", "weak"], ["always", "implied"]),
        (["secret"], False, ["secret"], ["always", "hidden"]),
        (["deep"], False, ["deep"], ["always", "hidden"]),
        (["renamed"], False, ["nick", "renamed"], ["always", "nick"]),
    ],
)
def test_what_a_request_turns_on(registry, wanted, defaults, features, aliases):
    call = "('demo', '1.0.0', with_features := ?, with_defaults := ?)"
    assert registry.column(f"FROM enabled_features{call}", [wanted, defaults]) == features
    assert registry.column(f"FROM enabled_dependencies{call}", [wanted, defaults]) == aliases


def test_an_alias_keeps_its_real_crate(registry):
    assert ("nick", "real", "^2") in registry.rows("FROM enabled_dependencies('demo', NULL, ['nick'])")


def test_columns_as_arguments(registry):
    query = "SELECT t.crate, feature FROM versions AS t, enabled_features(crate, version) ORDER BY ALL"
    assert registry.rows(query) == [("demo", "default"), ("demo", "ping"), ("demo", "pong")]
