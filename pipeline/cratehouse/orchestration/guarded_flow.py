"""A Prefect flow that keeps secrets from the server, and gives a clear error when the server does not answer."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import httpx
from prefect import Flow

from cratehouse.common import credentials
from cratehouse.orchestration import server

P = ParamSpec("P")
R = TypeVar("R")


class GuardedFlow(Flow[P, R]):
    """Prefect stores the parameters of runs and deployments, so URLs lose their secrets before it sees them."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        server.require_answer()
        try:
            return super().__call__(*_hidden(args), **_hidden(kwargs))
        except httpx.HTTPError:
            # The server may have gone away during the run.
            server.require_answer()
            raise

    def to_deployment(self, *args: Any, **kwargs: Any) -> Any:
        return super().to_deployment(*_hidden(args), **_hidden(kwargs))

    async def ato_deployment(self, *args: Any, **kwargs: Any) -> Any:
        return await super().ato_deployment(*_hidden(args), **_hidden(kwargs))

    def with_options(self, **options: Any) -> Flow[P, R]:
        changed = super().with_options(**options)
        changed.__class__ = type(self)
        return changed


def guarded_flow(name: str) -> Callable[[Callable[P, R]], Flow[P, R]]:
    return lambda function: GuardedFlow(function, name=name, persist_result=False)


def _hidden(value: Any) -> Any:
    if isinstance(value, dict):
        # Job variables are the user's own way to hand a worker its secrets.
        return {key: item if key == "job_variables" else _hidden(item) for key, item in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(map(_hidden, value))
    return credentials.hide(value) if isinstance(value, str) else value
