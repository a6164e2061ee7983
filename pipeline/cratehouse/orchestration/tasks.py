"""Runs each stage of a build as a Prefect task, and tries it again after a failure that may pass."""

from collections.abc import Callable
from typing import Any, Concatenate

from prefect import State, task
from prefect.cache_policies import NO_CACHE
from prefect.settings import get_current_settings

from cratehouse.builder.build import run_directly
from cratehouse.builder.plan import Plan
from cratehouse.builder.sequence import Arguments, Result
from cratehouse.common.errors import TransientError
from cratehouse.common.terminal import log

_RETRY_SECONDS = [2.0, 10.0, 30.0]


class StagesAsTasks:
    def __init__(self) -> None:
        # Each task waits for the one before it, which draws them as a chain in Prefect's UI.
        self.last: list[State[None]] = []

    def __call__(
        self,
        stage: Callable[Concatenate[Plan, Arguments], tuple[Result, str]],
        plan: Plan,
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        users_delay: Any = get_current_settings().tasks.default_retry_delay_seconds
        # Prefect walks through a task's arguments and result, so the stage's frames go past it.
        results: list[Result] = []

        @task(
            name=stage.__name__,
            task_run_name=stage.__name__,
            description=stage.__doc__,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(_RETRY_SECONDS),
            retry_delay_seconds=users_delay or _RETRY_SECONDS,
            retry_condition_fn=_is_transient,
        )
        def run() -> None:
            results.append(run_directly(stage, plan, *args, **kwargs))

        state: State[None] = run(wait_for=self.last, return_state=True)
        state.result()
        self.last = [state]
        return results[0]


def _is_transient(_task: Any, _run: Any, state: State[Any]) -> bool:
    if transient := isinstance(state.data, TransientError):
        log.warning(f"Trying again shortly. {state.data}")
    return transient
