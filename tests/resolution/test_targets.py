import os
import subprocess

import pytest

from cratehouse import CratehouseError
from cratehouse.parsing.targets import evaluate
from cratehouse.resolution.platforms import find_platform, known_platforms
from support import needs_cargo, write_files

LINUX, WINDOWS, WASM = "x86_64-unknown-linux-gnu", "i686-pc-windows-msvc", "wasm32-unknown-unknown"
EVERYWHERE = {LINUX, WINDOWS, WASM}
CASES = {
    LINUX: {LINUX},
    "x86_64-unknown-linux": set(),
    "unix": set(),
    "cfg(unix)": {LINUX},
    "cfg( r#unix )": {LINUX},
    "cfg(not(windows))": {LINUX, WASM},
    'cfg(target_os = "windows")': {WINDOWS},
    'cfg(target_env="")': {WASM},
    "cfg(target_os)": set(),
    'cfg(unix = "")': set(),
    'cfg(target_has_atomic = "64")': EVERYWHERE,
    'cfg(target_feature = "sse2")': {LINUX, WINDOWS},
    'cfg(all(target_pointer_width = "32", not (target_family = "wasm"),))': {WINDOWS},
    'cfg(any(all(unix, windows), target_arch = "wasm32"))': {WASM},
    'cfg(not(target_os = "a), b"))': EVERYWHERE,
    "cfg(all())": EVERYWHERE,
    "cfg(any())": set(),
    "cfg(true)": EVERYWHERE,
    "cfg(r#true)": EVERYWHERE,
    "cfg(false)": set(),
    "cfg(not(r#all))": EVERYWHERE,
    "cfg(not(nothing))": EVERYWHERE,
    "cfg(debug_assertions)": EVERYWHERE,
    "cfg(any(test, proc_macro, doc))": set(),
    'cfg(feature = "default")': set(),
}


@pytest.mark.parametrize("target", CASES)
def test_where_a_target_applies(target):
    assert {triple for triple in EVERYWHERE if find_platform(triple).matches(target)} == CASES[target]


@needs_cargo
@pytest.mark.parametrize("triple", sorted(EVERYWHERE))
def test_cargo_agrees_with_the_cases(tmp_path, triple):
    def package(name):
        return f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n[lib]\npath = "lib.rs"\n'

    names = {f"case{number}": target for number, target in enumerate(CASES)}
    tables = [f"[target.'{target}'.dependencies]\n{name}.path = '{name}'\n" for name, target in names.items()]
    files = {f"{name}/Cargo.toml": package(name) for name in names}
    write_files(tmp_path, files | {"Cargo.toml": package("top") + "".join(tables)})
    command = ["cargo", "tree", "--offline", "--prefix", "none", "--target", triple]
    environment = os.environ | {"CARGO_HOME": str(tmp_path / "home")}
    tree = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True).stdout
    built = {names[line.split()[0]] for line in tree.splitlines()[1:]}
    assert built == {target for target, triples in CASES.items() if triple in triples}


@pytest.mark.parametrize(
    "expression",
    [
        "",
        "a b",
        "a,",
        "a)",
        "all",
        "all(",
        "all(,)",
        "all(a b)",
        "not()",
        "not(a,)",
        "not(a, b)",
        "f(a)",
        "a = b",
        "\ta",
    ],
)
def test_what_cargo_cannot_parse(expression):
    assert evaluate(expression, {"a"}) is None


def test_any_depth_is_read():
    assert evaluate("not(" * 50_001 + "a" + ")" * 50_001, {"a"}) is False


def test_each_platform_has_an_os_and_an_architecture():
    assert (find_platform(WINDOWS).os, find_platform(WINDOWS).arch) == ("windows", "x86")
    assert len([each for each in known_platforms().values() if each.os and each.arch]) == len(known_platforms()) > 100


def test_an_unknown_triple_gets_a_suggestion():
    with pytest.raises(CratehouseError, match="such as x86_64-unknown-linux-gnu"):
        find_platform("x86_64-linux-gnu")
