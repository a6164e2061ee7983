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
    """A flow that takes the secrets out of the URLs in its parameters, before Prefect stores those parameters."""

    def __init__(self, function: Callable[P, R], **options: Any) -> None:
        super().__init__(function, **options)
        self.options = options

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
        """Returns a guarded copy with other options. Prefect's own method returns a plain flow, which hides nothing."""
        # Hooks can also be added after a flow is made, by decorators such as `@build.on_failure`.
        events = ("on_running", "on_completion", "on_failure", "on_cancellation", "on_crashed")
        hooks = {event: list(getattr(self, f"{event}_hooks")) for event in events}
        return GuardedFlow(self.fn, **self.options | hooks | options)


def guarded_flow(name: str) -> Callable[[Callable[P, R]], Flow[P, R]]:
    """Returns a decorator that makes a `GuardedFlow` of a function, as `@flow` makes a plain one."""
    return lambda function: GuardedFlow(function, name=name, persist_result=False)


def _hidden(value: Any) -> Any:
    """Returns the value without the secrets of the URLs in it, also inside lists and dicts.

    `job_variables` are left as they are, because they are the user's own way to hand a worker its secrets.
    """
    if isinstance(value, dict):
        return {key: item if key == "job_variables" else _hidden(item) for key, item in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(map(_hidden, value))
    return credentials.hide(value) if isinstance(value, str) else value
