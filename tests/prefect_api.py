"""Waits for processes, and reads back what a Prefect server recorded."""

import time

import psutil


def eventually(probe, seconds=180):
    """Logs and task states reach the server a little after a run ends."""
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
        """The server answers 503 while SQLite is busy, and Prefect's client then tries again."""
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

    def tasks(self, run):
        def settled():
            tasks = self.find("task_runs", flow_runs={"id": {"any_": [run["id"]]}}, sort="EXPECTED_START_TIME_ASC")
            states = {task["name"]: task["state_type"] for task in tasks}
            return tasks if states.get("publish") == "COMPLETED" or "FAILED" in states.values() else None

        return eventually(settled)

    def logs(self, run):
        def whole():
            logs = self.find("logs", logs={"flow_run_id": {"any_": [run["id"]]}}, sort="TIMESTAMP_ASC")
            ended = any(not log["task_run_id"] and log["message"].startswith("Finished in state") for log in logs)
            return logs if ended else None

        return eventually(whole)
