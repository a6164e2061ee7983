"""What an operator sees in Prefect: assets, artifacts and the names of runs."""

import json
import re

from prefect_api import Api, eventually
from serve_support import serving, stop
from support import ROOT, GitRegistry, dep, release, write_files

MATERIALIZED = "prefect.asset.materialization.succeeded"
MANUAL = (ROOT / "docs" / "operations.md").read_text(encoding="utf-8")
RELEASES = [release("lib"), release("app", "1.0.0", dep("lib"))]
MODELS = {
    "counted.sql": "-- warn: n < 2\nCREATE TABLE counted AS SELECT crate, count(*) AS n FROM versions GROUP BY crate",
    "owners.sql": "CREATE TABLE owners AS SELECT crate FROM crates",
}


def materialized(api, snapshot):
    """The inputs of each table, by its key."""
    body = {"filter": {"event": {"name": [MATERIALIZED]}}, "limit": 50}
    page, events = api.find("events", **body), []
    while events.extend(page["events"]) or page["next_page"]:
        page = api.request("GET", page["next_page"])
    return {
        each["resource"]["prefect.resource.id"]: {
            related["prefect.resource.id"] for related in each["related"] if related["prefect.resource.role"] == "asset"
        }
        for each in events
        if each["payload"]["snapshot"] == snapshot
    }


def deploy_the_trigger_of_the_manual(api, data):
    def post(path, body):
        return api.post(f"{path}/", body)["id"]

    [example] = re.findall(r"```python\n(from prefect.events.*?)```", MANUAL, re.DOTALL)
    exec(example.replace("/srv/cratehouse", str(data)), names := {})
    deployment = post("deployments", {"name": "after", "flow_id": post("flows", {"name": "dashboard"})})
    names["trigger"].set_deployment_id(deployment)
    post("automations", names["trigger"].as_automation().model_dump(mode="json") | {"name": "after"})


def test_with_a_broken_model_a_pushed_release_is_published_by_the_next_run(warehouse, tmp_path):
    def ended():
        return [run for run in api.runs(warehouse.data) if run["state_type"] in ("COMPLETED", "FAILED")]

    def next_run():
        count = len(ended())
        api.post(f"deployments/{ended()[0]['deployment_id']}/create_flow_run", {"state": {"type": "SCHEDULED"}})
        return eventually(lambda: ended()[count:])[0]

    def key(table):
        return f"cratehouse:/{warehouse.data}/{table}"

    registry, models = GitRegistry(tmp_path / "index"), write_files(tmp_path / "models", MODELS)
    registry.commit(*RELEASES)
    options = ["--models", models, "--data", warehouse.data, "--cron", "0 0 1 1 *", "--port", 0]
    with serving(registry.url, *options) as (service, address):
        api = Api(address)
        [first] = eventually(ended)
        snapshot = first["name"].removeprefix("published ")
        # The user's tables come last.
        eventually(lambda: {key("owners"), key("counted")} <= materialized(api, snapshot).keys())
        deploy_the_trigger_of_the_manual(api, warehouse.data)

        write_files(models, {"owners.sql": "CREATE TABLE owners AS SELECT craet FROM crates"})
        registry.commit(*RELEASES, release("lib", "1.1.0"))
        run = next_run()
        assert (run["state_type"], run["name"]) == ("FAILED", "failed: model owners")
        assert "lib 1.1.0" in warehouse.releases()
        assert warehouse.value("SELECT count(*) FROM owners") == 2

        snapshot = warehouse.value("SELECT internal.snapshot_id()")
        eventually(lambda: key("counted") in materialized(api, snapshot))
        assets = materialized(api, snapshot)
        assert assets[key("counted")] == {key("versions")}
        assert key("versions") in assets[key("lockfiles")]
        assert assets.keys().isdisjoint(map(key, ["owners", "advisories", "projects", "removed_versions"]))
        assert eventually(lambda: api.find("flow_runs", flows={"name": {"any_": ["dashboard"]}}))

        artifacts = api.find("artifacts", flow_runs={"id": {"any_": [run["id"]]}})
        rows = {each["key"]: json.loads(each["data"]) for each in artifacts if each["type"] == "table"}
        # The commit is years older than the build, and still one of its changes.
        assert {"change": "New releases", "what": "lib 1.1.0"} in rows["cratehouse-changes"]
        failed = [(each["model"], each["level"]) for each in rows["cratehouse-tests"] if each["failing_rows"]]
        assert failed == [("counted", "warn")]
        stop(service, service.terminate)
