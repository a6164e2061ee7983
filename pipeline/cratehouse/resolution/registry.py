"""The crates that have been loaded for the solver, as the arrays of `kernel.index.Index` and a few more."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from cratehouse.resolution.workspace import Array

# In `release_published`.
UNDATED = -(2**63)
# A project's own package has this and a number after its name, which tells it from any crate.
OWN_MARK = "\0"


class Registry:
    """An array may be longer than what it holds. Beside the kernel's there are these, which only results need:

    `release_version`, `release_invalid_reason`, `declaration_position`, `dependency_kind` and `dependency_target`.
    """

    def __init__(self, arrays: dict[str, Array]) -> None:
        self.arrays = arrays
        self.most_releases_of_a_crate = int(arrays["crate_release_count"].max(initial=1))

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    @classmethod
    def open(cls, folder: Path) -> "Registry":
        """Maps the files that `save` wrote, so all who open them share the memory."""
        return cls({path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in folder.iterdir()})

    def text(self, number: int) -> str:
        ends = self["text_end"]
        return self["text_bytes"][ends[number - 1] : ends[number]].tobytes().decode()

    def texts(self, numbers: Array) -> pa.Array:
        """NULL for the number 0."""
        ends = self["text_end"]
        buffers = [None, pa.py_buffer(ends), pa.py_buffer(self["text_bytes"])]
        every_text = pa.Array.from_buffers(pa.string(), int(numbers.max(initial=0)), buffers)
        return every_text.take(pa.array(numbers - 1, mask=numbers == 0))

    def crate(self, release: int) -> str:
        return self.name(self["release_crate"][release])

    def name(self, crate: int) -> str:
        return self.text(crate).partition(OWN_MARK)[0]

    def version(self, release: int) -> str:
        return self.text(self["release_version"][release])

    def releases_of(self, crate: int) -> range:
        first = int(self["crate_first_release"][crate])
        return range(first, first + int(self["crate_release_count"][crate]))
