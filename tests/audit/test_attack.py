"""The guide `docs/attack.md`, on a git index that replays an attack."""

import os
import shlex
import time

from advisory_support import advisory, affected, osv, write_advisories
from manual import DOCS, examples
from message_server import Inbox
from project_support import locked_packages, manifest, package, project, run_audit
from support import GitRegistry, dep, in_process, release, write_files

GOOD = [release("slices", "0.3.8"), release("slices", "0.3.9")]
ATTACK = [release("payload"), release("slices", "0.3.10", dep("payload"))]
CLEAN = package("slices", "0.3.9")
INFECTED = package("payload") + package("slices", "0.3.10", "payload")


def test_the_guide(warehouse, tmp_path, monkeypatch):
    blocks = (example.values[1] for example in examples("sh", [DOCS / "attack.md"]))

    def next_step():
        """The output of each of its commands."""
        runs = [in_process(*shlex.split(os.path.expandvars(line))[1:]) for line in next(blocks).splitlines()]
        assert [done.stderr for done in runs if done.returncode] == []
        return [done.stdout for done in runs]

    def lock(name, packages):
        files = {"Cargo.toml": manifest('[dependencies]\nslices = "0.3"'), "Cargo.lock": project("slices") + packages}
        return write_files(tmp_path / "code" / name, files)

    def findings():
        return warehouse.column("SELECT concat_ws(' ', project, crate, kind) FROM project_findings ORDER BY 1")

    index = GitRegistry(tmp_path / "index")
    index.time = int(time.time()) - 3600
    index.commit(*GOOD)
    advisories = write_advisories(tmp_path / "advisories", advisory("RUSTSEC-2099-0001", "other"))
    for name in ("api", "brief", "careful"):
        lock(name, CLEAN)
    with Inbox() as inbox:
        places = {"INDEX": index.path, "ADVISORIES": advisories, "PROJECTS": tmp_path / "code"}
        for name, value in (places | {"CRATEHOUSE_DATA": warehouse.data, "CRATEHOUSE_NOTIFY": inbox.url}).items():
            monkeypatch.setenv(name, str(value))
        next_step()
        assert findings() == []

        index.commit(*GOOD, *ATTACK)
        index.commit(*(each | {"yanked": True} for each in GOOD), *ATTACK)
        api = lock("api", INFECTED)
        lock("brief", INFECTED)
        _, listed, events = next_step()
        assert findings() == ["api slices suspect", "brief slices suspect", "careful slices yanked"]
        assert ("suspect" in listed, events.count("yanked")) == (True, 2)
        [message] = inbox.take()
        assert "api: slices 0.3.10 (suspect" in message["message"]

        index.commit(*GOOD)
        lock("brief", CLEAN)
        assert "payload" in next_step()[1]
        assert findings() == ["api payload deleted", "api slices deleted"]

        write_files(advisories, dict([osv("MAL-2099-1", affected("slices", versions=["0.3.10"]))]))
        assert "MAL-2099-1" in next_step()[1]
        assert "MAL-2099-1" in inbox.take()[-1]["message"]

    [hit] = next_step()
    assert ("brief" in hit, "careful" in hit) == (True, False)
    query = "SELECT project, version, valid_to IS NULL FROM ever_locked('slices', '=0.3.10')"
    assert warehouse.rows(query) == [("api", "0.3.10", True), ("brief", "0.3.10", False)]
    assert warehouse.value("SELECT count(*) FROM ever_locked('Slices')") == 6
    mistyped = in_process("sql", "FROM ever_locked('slices', '0.3.10 or so')")
    assert "is not a version requirement" in mistyped.stderr

    monkeypatch.chdir(api)
    assert "0.3.9" in next_step()[0]
    assert locked_packages(api) == {("mine", "0.1.0"), ("slices", "0.3.9")}
    assert run_audit(warehouse, api).exit_code == 0
    assert next(blocks, None) is None
