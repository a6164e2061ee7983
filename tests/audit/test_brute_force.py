"""Compares each fix with a search through all lockfiles of small random registries. CRATEHOUSE_SEEDS counts them."""

import os
import random
import tomllib
from collections import Counter

import pytest

from advisory_support import advisory
from plan_support import check_plans, registry_then_and_now
from project_support import audit_json, findings, manifest
from support import dep, needs_cargo, release, write_files

pytestmark = [needs_cargo, pytest.mark.slow]

CRATES = [f"crate{number}" for number in range(6)]
VERSIONS = ["1.0.0", "1.1.0", "1.2.0", "2.0.0", "2.1.0", "3.0.0"]


def numbers(version):
    return tuple(map(int, version.split(".")))


def allows(req, version):
    bound, found = numbers(req.lstrip("^=>")), numbers(version)
    return found == bound if req[0] == "=" else found >= bound and (req[0] == ">" or found[0] == bound[0])


def random_release(rng, number, place):
    """A later release tends to require later ones. Its feature `extra` turns on its optional dependencies."""
    deps = [
        dep(
            other,
            rng.choice(["^", "^", "^", "^", "=", ">="]) + VERSIONS[rng.randint(max(0, place - 3), place)],
            optional=rng.random() < 0.3,
            features=["extra"] * (rng.random() < 0.3),
        )
        for other in rng.sample(CRATES[:number], min(number, rng.randint(0, 2)))
    ]
    extra = [f"dep:{each['name']}" for each in deps if each["optional"]]
    extra += [f"{each['name']}/extra" for each in deps if not each["optional"] and rng.random() < 0.2]
    features = {"extra": extra} if extra or rng.random() < 0.85 else {}
    return release(CRATES[number], VERSIONS[place], *deps, features=features, links="z" if number == 1 else None)


class Lockfiles:
    """Lists every lockfile of a project in which no requirement gets a lower release than it has now."""

    def __init__(self, records, own, lockfile):
        self.records, self.own = {(each["name"], each["vers"]): each for each in records}, own
        self.locked = {(each["name"], each["version"]) for each in lockfile} - {("mine", "0.1.0")}
        self.edges = {
            (each["name"], each["version"]): [
                package
                for package in self.locked
                for name in each.get("dependencies", ())
                if name in (package[0], " ".join(package))
            ]
            for each in lockfile
        }

    def pin(self, parent, crate, req):
        matching = sorted(package for package in self.locked if package[0] == crate and allows(req, package[1]))
        return next((version for _, version in [*sorted({*matching} & {*self.edges.get(parent, ())}), *matching]), None)

    def above(self, package):
        parents = [parent for parent, children in self.edges.items() if package in children]
        return {package}.union(*map(self.above, parents))

    def relaxed(self):
        return {crate: ">=" + self.pin(("mine", "0.1.0"), crate, req) for crate, (req, _) in self.own.items()}

    def all(self, reqs, giving_way=()):
        """The packages in `giving_way` lose their upper bounds on each other, and may be asked for any feature."""
        lenient = {crate for crate, _ in giving_way}

        def needs_of(package, with_extra):
            record = self.records[package]
            enabled = record["features"].get("extra", []) if with_extra else []
            for each in record["deps"]:
                name, req = each["name"], each["req"]
                if (
                    package in giving_way
                    and (name, pin := self.pin(package, name, req)) in giving_way
                    and (name, pin) in self.edges[package]
                ):
                    req = f">={pin}"
                if not each["optional"] or f"dep:{name}" in enabled:
                    yield package, name, req, bool(each["features"]) or f"{name}/extra" in enabled

        def complete(needs, active):
            if not needs:
                yield {package for package, _ in active}
                return
            (parent, crate, req, with_extra), *rest = needs
            for version in VERSIONS:
                record = self.records.get(package := (crate, version))
                if not record or not allows(req, version) or version < (self.pin(parent, crate, req) or ""):
                    continue
                others = {other for (name, other), _ in active if name == crate and other != version}
                if any(record["links"] or other[0] == version[0] for other in others):
                    continue
                if not with_extra or "extra" in record["features"] or crate in lenient:
                    new = [] if (package, with_extra) in active else needs_of(package, with_extra)
                    yield from complete([*new, *rest], active | {(package, with_extra)})

        own = [(("mine", "0.1.0"), crate, reqs.get(crate, req), extra) for crate, (req, extra) in self.own.items()]
        return complete(own, frozenset())

    def moves(self, packages):
        """Pairs each new package with the one that it replaces: that of its major version, or else the highest."""
        for crate in CRATES:
            gone, added = (
                sorted(v for name, v in some if name == crate)
                for some in (self.locked - packages, packages - self.locked)
            )
            alike = [(old, new) for old in gone for new in added if old[0] == new[0]]
            rest = [old for old in gone if old not in dict(alike)]
            others = [new for new in reversed(added) if new not in dict(alike).values()]
            yield from (
                (crate, old, new) for old, new in [*alike, *((rest.pop() if rest else None, new) for new in others)]
            )

    def any_without(self, unwanted, reqs, affected=()):
        """Whether a lockfile has none of `unwanted`, downgrades nothing, and gains none of the `affected` releases."""
        parents = set().union(*map(self.above, unwanted & self.locked))
        return any(
            not any(
                (old and new < old and (new[0] == old[0] or (crate, old) in parents))
                or ((crate, new) in affected and (crate, old) not in affected)
                for crate, old, new in self.moves(packages)
            )
            for packages in self.all(reqs)
            if not packages & unwanted
        )


@pytest.mark.parametrize("seed", range(int(os.environ.get("CRATEHOUSE_SEEDS", 4))))
def test_the_kind_of_each_fix_is_right_and_no_raise_is_needless(seed, tmp_path):
    rng = random.Random(seed)
    records = [
        random_release(rng, number, place)
        for number in range(6)
        for place in range(6)
        if not place or rng.random() < 0.8
    ]
    patched = {crate: rng.choice([*VERSIONS[1:], None, None]) for crate in rng.sample(CRATES[:4], 3)}
    patched = {
        crate: version if any((each["name"], each["vers"]) == (crate, version) for each in records) else None
        for crate, version in patched.items()
    }
    affected = {(crate, version) for crate in patched for version in VERSIONS if version < (patched[crate] or "9")}
    advisories = [
        advisory(crate.upper(), crate, [f">= {version}"] if version else []) for crate, version in patched.items()
    ]
    then = [each for each in records if each["vers"] == "1.0.0" or rng.random() < 0.3]
    registry, projects = registry_then_and_now(tmp_path, then, records, advisories), {}
    for number in range(40):
        own = {
            crate: (rng.choice(["^1.0.0"] * 4 + ["=1.0.0", "^2.0.0"]), rng.random() < 0.3)
            for crate in rng.sample(CRATES, rng.randint(1, 3))
        }
        lines = (
            f'{crate} = {{ version = "{req}", features = {["extra"] * extra} }}\n'
            for crate, (req, extra) in own.items()
        )
        folder = write_files(
            tmp_path / "projects" / f"p{number}", {"Cargo.toml": manifest("[dependencies]\n" + "".join(lines))}
        )
        if not registry.cargo_then.attempt(folder, "cargo", "generate-lockfile").returncode:
            projects[folder] = Lockfiles(records, own, tomllib.loads((folder / "Cargo.lock").read_text())["package"])
    searches, kinds, wrong = {folder.name: search for folder, search in projects.items()}, Counter(), []

    def unwanted(finding):
        search, package = searches[finding["project"]], (finding["crate"], finding["version"])
        return {each for each in affected if each[0] == package[0]} - search.locked | {package}

    def expected_kind(finding):
        search, package, bad = searches[finding["project"]], (finding["crate"], finding["version"]), unwanted(finding)
        if search.any_without(bad, {}):
            return "update"
        if search.any_without(bad, search.relaxed()):
            return "manifest"
        has_way_out = any(not packages & bad for packages in search.all(search.relaxed(), search.above(package)))
        return "blocked" if patched[package[0]] or has_way_out else "none"

    def needless(project, bad, raises, harmful):
        fewer = {crate: {other: req for other, req in raises.items() if other != crate} for crate in raises}
        return [crate for crate, reqs in fewer.items() if searches[project].any_without(bad, reqs, harmful)]

    for finding in findings(audit_json(registry, *projects)):
        fix = finding["fix"]
        raises = {change["dependency"]: "^" + change["version"] for change in fix["changes"]}
        harmful = () if " has CRATE" in fix["summary"] else affected
        kinds[fix["kind"]] += 1
        if fix["kind"] != (kind := expected_kind(finding)) or needless(
            finding["project"], unwanted(finding), raises, harmful
        ):
            wrong.append((finding["project"], finding["crate"], finding["version"], kind, fix["summary"]))
    plans, refused = check_plans(registry, registry.cargo.attempt, list(projects), tmp_path / "copies", "--manifests")
    for plan in plans:
        bad = set().union(*map(unwanted, plan["closes"] + plan["closes_in_part"]))
        raises = {change["dependency"]: change["to"] for change in plan["manifest_changes"]}
        wrong += [(plan["project"], crate, "needless") for crate in needless(plan["project"], bad, raises, affected)]
    print(kinds, *wrong, *refused, sep="\n")
    assert (wrong, refused) == ([], [])
    assert len(kinds) > 1
