"""The releases that a project's minimum publish age hides from Cargo."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from cratehouse.resolution.store.loader import Loader

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


class PublishAges:
    """Finds the releases that are younger than a workspace's minimum publish age, which Cargo does not pick.

    `ages` is always `Workspace.min_publish_ages`. As in Cargo, a release without a publish time is never too young.
    """

    def __init__(self, loader: Loader) -> None:
        self._loader, self._now = loader, datetime.now(UTC) - _EPOCH

    def hidden(self, ages: Mapping[str, timedelta]) -> list[int]:
        """Returns the numbers of the loaded releases that are too young for Cargo to pick."""
        if not any(ages.values()):
            return []
        recent = self._loader.arrays.published_after(max(self._now - max(ages.values()), timedelta()) // _MICROSECOND)
        return [release for release in recent if self._age_left(release, ages)]

    def hidden_until(self, release: int, ages: Mapping[str, timedelta]) -> datetime | None:
        """Returns when a release will be old enough for Cargo to pick, in UTC, or None if it already is."""
        left = self._age_left(release, ages) if ages else None
        return (_EPOCH + self._now + min(left, timedelta(36_500))).replace(tzinfo=None) if left else None

    def _age_left(self, release: int, ages: Mapping[str, timedelta]) -> timedelta | None:
        loader = self._loader
        registry = loader.registries.registry_of(loader.arrays.text_of("crate", release))
        own = (age for address, age in ages.items() if address and loader.registries.find(address) == registry)
        least, published = next(own, ages.get("")), loader.arrays.of_releases("published", [release]).item()
        if not least or published <= 0:
            return None
        return max(published * _MICROSECOND + least - self._now, timedelta())
