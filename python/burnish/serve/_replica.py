"""The object in each of Ray Serve's replicas."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from .._core import Error, load_operators
from ._model import Arrays, Description, Model
from ._options import Limits


class Replica:
    """Holds every model, so that a GPU has one process and one context."""

    def __init__(
        self, fetch: Callable[[], Mapping[str, np.ndarray]], device: str, limits: Limits, operators: Sequence[str]
    ) -> None:
        for library in operators:
            load_operators(library)
        self._models: dict[str, Model] = {}
        for name, file in fetch().items():
            try:
                self._models[name] = Model(file, device, limits.max_batch, name in limits.assume_batchable)
            except Error as error:
                raise Error(f"cannot load '{name}': {error}") from None
            self._models[name].warm_up()
        # A model runs one batch at a time, since each takes all of the replica's cores or GPU.
        self._threads = {name: ThreadPoolExecutor(1) for name in self._models}
        self._fault: Error | None = None

    async def describe(self) -> dict[str, Description]:
        return {name: model.description for name, model in self._models.items()}

    async def run(self, name: str, inputs: Arrays) -> Arrays | str:
        """The outputs, or why the engine refuses the inputs. It raises only if the replica is at fault."""
        return await asyncio.get_running_loop().run_in_executor(self._threads[name], self._run, name, inputs)

    async def check_health(self) -> None:
        """Ray Serve replaces a replica for which this raises."""
        if self._fault:
            raise self._fault

    def _run(self, name: str, inputs: Arrays) -> Arrays | str:
        model = self._models[name]
        try:
            return model.run(inputs)
        except Error as refusal:
            try:
                model.check()
            except Error as fault:
                self._fault = fault
                raise
            return str(refusal)
