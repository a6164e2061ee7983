"""Waits for processes, and reads back what a Prefect server recorded."""

import time

import psutil

UNDER_WAY = ("Pending", "Running", "AwaitingRetry", "Retrying")


def eventually(probe, seconds=180):
    """Calls `probe` until it gives a true value, and returns that value."""
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.25)
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Api:
    def __init__(self, address):
        self.url = f"{address}/api"

    def request(self, method, url, body=None):
        """Sends a request with Prefect's client, which tries again when the server answers that SQLite is busy."""
        from prefect.client.base import PrefectHttpxSyncClient

        with PrefectHttpxSyncClient(base_url=self.url, timeout=180) as client:
            reply = client.request(method, url, json=body)
        return reply.json() if reply.content else None

    def post(self, path, body):
        return self.request("POST", path, body)

    def find(self, kind, **body):
        return self.post(f"{kind}/filter", body)

    def runs(self, data):
        """The runs on a data folder, oldest first."""
        runs = self.find("flow_runs", sort="EXPECTED_START_TIME_ASC")
        return [run for run in runs if run["parameters"].get("data") == str(data)]

    def events(self, **conditions):
        """The events that meet the conditions of an `EventFilter`, from all pages."""
        page = self.find("events", filter=conditions, limit=50)
        events = page["events"]
        while page["next_page"]:
            page = self.request("GET", page["next_page"])
            events += page["events"]
        return events

    def tasks(self, run):
        """The task runs of a flow run that has ended, oldest first. The server makes them from the run's events."""
        self.wait_for_this_process()

        def settled():
            related = {"id": [f"prefect.flow-run.{run['id']}"]}
            events = self.events(event={"prefix": ["prefect.task-run."]}, related=related)
            begun = {event["resource"]["prefect.resource.id"].removeprefix("prefect.task-run.") for event in events}
            tasks = self.find("task_runs", flow_runs={"id": {"any_": [run["id"]]}}, sort="EXPECTED_START_TIME_ASC")
            ended = {task["id"] for task in tasks if task["state_name"] not in UNDER_WAY}
            return tasks if ended == begun else None

        return eventually(settled)

    def logs(self, run):
        """The log of a flow run that this process made, oldest line first."""
        self.wait_for_this_process()
        logs, of_run = [], {"flow_run_id": {"any_": [run["id"]]}}
        while page := self.find("logs", logs=of_run, sort="TIMESTAMP_ASC", offset=len(logs)):
            logs += page
        assert logs
        return logs

    def wait_for_this_process(self):
        """Waits until the server has the logs and events of the flows that were called here."""
        from prefect.settings import get_current_settings

        from cratehouse.orchestration.server import deliver_logs_and_events

        if get_current_settings().api.url == self.url:
            deliver_logs_and_events()
