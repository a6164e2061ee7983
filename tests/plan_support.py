"""Has the real Cargo judge `fix`."""

import json
import shutil
import tomllib
from collections import Counter

from advisory_support import write_advisories
from project_support import Cargo, audit_json, findings, manifest
from support import Warehouse, in_process, write_files, write_index


def registry_then_and_now(folder, before, after, advisories):
    """A warehouse of `after`. Its `cargo` sees the same releases, and its `cargo_then` those of `before`."""
    warehouse = Warehouse(folder / "data").load(*after, advisories=write_advisories(folder / "db", *advisories))
    warehouse.cargo_then = Cargo(folder / "then", write_index(folder / "before", before))
    warehouse.cargo = Cargo(folder / "now", folder / "data-index")
    return warehouse


def locked_project(registry, folder, dependencies, rust_version=None):
    text = manifest(f'[dependencies]\nspare = "1"\n{dependencies}')
    text = text.replace("[lib]", f'rust-version = "{rust_version}"\n[lib]') if rust_version else text
    write_files(folder, {"Cargo.toml": text, "lib.rs": ""})
    registry.cargo_then.run(folder, "cargo", "generate-lockfile")
    return folder


def fix_json(warehouse, *arguments):
    done = in_process("fix", *arguments, "--format", "json", "--data", warehouse.data)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)["projects"]


def graph_in(folder):
    """Each package of a lockfile with the packages that it depends on, however the lockfile's version spells them."""
    packages = tomllib.loads((folder / "Cargo.lock").read_text())["package"]
    ids = [(package["name"], package["version"], package.get("source", "")) for package in packages]
    # Cargo leaves out the source and the version where they tell nothing apart. A path package has no source to give.
    spellings = {
        f"{name} {version} ({source.partition('#')[0]})": (name, version, source) for name, version, source in ids
    }
    for name, version, source in sorted(ids, key=lambda package: not package[2]):
        spellings[name] = spellings[f"{name} {version}"] = (name, version, source)
    return Counter(
        (package_id, *sorted(spellings[dependency] for dependency in package.get("dependencies", ())))
        for package_id, package in zip(ids, packages, strict=True)
    )


def flaws(listed, project):
    return Counter((each["crate"], each["advisory"] or each["kind"]) for each in listed if each["project"] == project)


def check_plans(warehouse, attempt, folders, scratch, *options):
    """Writes the plans. Returns them, and what is wrong with each. `attempt` runs a command in a folder."""
    copies = {folder.name: shutil.copytree(folder, scratch / folder.name) for folder in folders}
    before = findings(audit_json(warehouse, *(folder / "Cargo.toml" for folder in folders)))
    plans = fix_json(warehouse, *(folder / "Cargo.toml" for folder in folders), "--write", *options)
    after, wrong = findings(audit_json(warehouse, *(folder / "Cargo.toml" for folder in folders))), []
    for folder, plan in zip(folders, plans, strict=True):
        name, copy = folder.name, copies[folder.name]
        if flaws(after, name) != flaws(plan["remains"], name) or flaws(before, name) != flaws(
            plan["closes"] + plan["closes_in_part"] + plan["remains"], name
        ):
            wrong.append((name, "findings", flaws(after, name), flaws(plan["remains"], name)))
        if both := {each["advisory"] for each in plan["closes"]} & {each["advisory"] for each in plan["remains"]} - {
            None
        }:
            wrong.append((name, "closed and open", both))
        pinned = [(command[3].rpartition("@")[0], command[5]) for command in plan["commands"] if "--precise" in command]
        if len(set(pinned)) < len(pinned) or {*pinned} & {
            tuple(each[3].split("@")) for each in plan["commands"] if "--precise" in each
        }:
            wrong.append((name, "pinned twice", plan["commands"]))
        if not plan["written"]:
            if plan["commands"] or graph_in(copy) != graph_in(folder):
                wrong.append((name, "not written", plan["commands"]))
            continue
        if (done := attempt(folder, "cargo", "update", "--workspace", "--locked")).returncode:
            wrong.append((name, "not locked", done.stderr))
        # The commands give the same lockfile, from the edited manifests and the old lockfile.
        shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("Cargo.lock"), dirs_exist_ok=True)
        errors = [done.stderr for command in plan["commands"] if (done := attempt(copy, *command)).returncode]
        if errors or graph_in(copy) != graph_in(folder):
            wrong.append((name, "commands", plan["commands"], errors or graph_in(copy) - graph_in(folder)))
    return plans, wrong
