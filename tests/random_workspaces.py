"""Seeded workspaces with members, inheritance, patches, features, targets and Rust versions, on a random registry."""

import json
import random

from advisory_support import advisory
from support import write_files

REQS = ["1"] * 5 + ["*", ">=1", "~1.1", "=1.0.0", "<1.2", "0.1", "2"]
TABLES = ["dependencies"] * 4 + ["dev-dependencies", "build-dependencies", "target.'cfg(windows)'.dependencies"]
# The crates of `resolution_support.random_registry` with the lowest numbers have the fewest conflicts.
CRATES = [f"crate{number}" for number in range(16)]


def random_advisories(rng):
    ranges = [[">= 1.1.0"], [">= 1.1.1"], [">= 1.2.0"], [">= 2.0.0"], [">= 1.1.1, < 1.2.0", ">= 2.0.0"], []]
    return [
        advisory(f"FLAW-{number}", rng.choice(CRATES), rng.choice(ranges), rng.choice([[], [], ["< 1.0.0"]]))
        for number in range(9)
    ]


def inline(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {inline(each)}" for key, each in value.items()) + " }"
    return json.dumps(value)


class RandomWorkspace:
    def __init__(self, folder, seed):
        self.folder, self.rng = folder, random.Random(seed)
        rng = self.rng
        self.members = [f"member{number}" for number in range(rng.randint(1, 3))]
        self.shared = {crate: self.dependency() for crate in rng.sample(CRATES, 3)}
        self.packages = {name: self.package(name) for name in self.members}
        for name, other in zip(self.members[1:], self.members, strict=False):
            if rng.random() < 0.7:
                self.packages[name]["dependencies"][other] = {"path": f"../{other}"}
        if rng.random() < 0.3:
            self.packages["outside"] = self.package("outside", inherits=False)
            features = [name for name in self.packages["outside"]["features"] if rng.random() < 0.5]
            self.packages["member0"]["dependencies"]["outside"] = {"path": "../outside", "features": features}
        self.patches, self.resolver = {}, rng.choice(["1", "2", "2", "3"])
        self.fallback = rng.choice([None, None, "fallback", "allow"])
        if rng.random() < 0.35:
            self.add_patch()
        self.write()

    def dependency(self):
        entry = {"version": self.rng.choice(REQS)}
        entry |= {"features": [self.rng.choice("ab")]} if self.rng.random() < 0.25 else {}
        return entry | ({"default-features": False} if self.rng.random() < 0.3 else {})

    def package(self, name, inherits=True, crates=CRATES):
        rng = self.rng
        package = {"package": {"name": name, "version": "0.1.0"}, "features": {}, "dependencies": {}}
        if rng.random() < 0.5:
            package["package"]["rust-version"] = rng.choice(["1.56", "1.60", "1.65", "1.85"])
        for crate in rng.sample(crates, min(len(crates), rng.randint(1, 3))):
            table, entry = rng.choice(TABLES), self.dependency()
            if inherits and rng.random() < 0.4:
                crate, entry = rng.choice(list(self.shared)), {"workspace": True}
                entry |= rng.choice([{}, {"features": ["a"]}, {"default-features": True}, {"default-features": False}])
            if table == "dependencies" and crate not in package[table] and rng.random() < 0.3:
                entry["optional"] = True
                package["features"][f"with-{crate}"] = [rng.choice([f"dep:{crate}", f"{crate}/a", crate])]
            package.setdefault(table, {}).setdefault(crate, entry)
        return package

    def add_patch(self):
        number = self.rng.randrange(10)
        fork = self.package(crate := CRATES[number], inherits=False, crates=CRATES[:number])
        fork["package"]["version"] = self.rng.choice(["1.0.0", "1.1.0", "1.1.5", "1.3.0", "3.0.0"])
        fork["features"] |= {"default": [], "a": [], "b": []}
        self.packages[f"fork-{crate}"], self.patches[crate] = fork, {"path": f"fork-{crate}"}

    def edit(self):
        """One change of the manifests. Some leave the lockfile as it is."""
        rng, package = self.rng, self.packages[self.rng.choice(self.members)]
        plain = [
            name for name, each in package["dependencies"].items() if "version" in each and not each.get("optional")
        ]
        match rng.choice(["add", "remove", "require", "feature", "version", "patch", "unpatch", "member"]):
            case "add":
                package["dependencies"].setdefault(rng.choice(CRATES), self.dependency())
            case "remove" if plain:
                del package["dependencies"][rng.choice(plain)]
            case "require" if plain:
                package["dependencies"][rng.choice(plain)]["version"] = rng.choice(REQS)
            case "feature":
                self.shared[rng.choice(list(self.shared))]["features"] = ["a", "b"]
            case "version":
                package["package"]["version"] = "0.2.0"
            case "patch":
                self.add_patch()
            case "unpatch":
                self.patches.clear()
            case "member":
                self.members.append("late")
                self.packages["late"] = self.package("late")
        self.write()

    def write(self):
        def document(tables):
            return "".join(
                f"[{name}]\n" + "".join(f"{key} = {inline(value)}\n" for key, value in table.items())
                for name, table in tables.items()
            )

        others = [name for name in self.packages if name not in self.members]
        top = {"workspace": {"members": self.members, "exclude": others, "resolver": self.resolver}}
        files = {"Cargo.toml": document(top | {"workspace.dependencies": self.shared, "patch.crates-io": self.patches})}
        files |= {
            f"{name}/Cargo.toml": document(package | {"lib": {"path": "lib.rs"}})
            for name, package in self.packages.items()
        }
        if self.fallback:
            files[".cargo/config.toml"] = document({"resolver": {"incompatible-rust-versions": self.fallback}})
        write_files(self.folder, files)
