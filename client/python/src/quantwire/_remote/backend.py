"""The backend's jobs, each as attempts on the replicas in turn."""

from .._arguments import Array
from .._backend import Calibration, Capabilities, Conversion, Together
from .._deadline import Deadline
from .._encoding import Encoding
from .._errors import ArgumentError
from .._many import Many
from .._source import Source
from .._statistics import Statistics
from .._tensor import QuantizedTensor
from .calibration import calibrate, observe
from .cluster import Cluster, Server
from .convert import convert
from .lanes import LANES
from .many import convert_together, may_share
from .shared_memory import NoSharedMemoryError


class Remote:
    """A `Backend` of servers."""

    def __init__(self, cluster: Cluster, lane: str) -> None:
        if lane not in LANES:
            raise ArgumentError(f"lane is {lane!r}, but must be one of {', '.join(LANES)}")
        self._cluster, self._lane = cluster, lane
        self.address, self.waiter = ",".join(cluster.addresses), cluster.waiter

    def __repr__(self) -> str:
        return f"Client({self.address!r}, lane={self._lane!r})"

    async def convert(
        self,
        conversion: Conversion,
        x: Array | QuantizedTensor,
        out: Array | None,
        deadline: Deadline,
    ) -> QuantizedTensor:
        return await self._cluster.run(
            lambda server: convert(server, conversion, x, out, self._lane, deadline), deadline
        )

    async def convert_together(self, many: Many, start: int, deadline: Deadline) -> Together:
        if self._lane == "shared" or not may_share(many, start):
            return [], 1
        return await self._cluster.run(
            lambda server: convert_together(server, many, start, deadline), deadline
        )

    async def observe(
        self, source: Source, groups: Encoding, range_only: bool, deadline: Deadline
    ) -> Statistics:
        return await self._cluster.run(
            lambda server: observe(server, source, groups, range_only, self._lane, deadline),
            deadline,
        )

    async def calibrate(
        self, statistics: Statistics, calibration: Calibration, deadline: Deadline
    ) -> Encoding:
        return await self._cluster.run(
            lambda server: calibrate(server, statistics, calibration, deadline), deadline
        )

    async def capabilities(self, deadline: Deadline) -> Capabilities:
        async def attempt(server: Server) -> Capabilities:
            server.replica.forget_capabilities()
            reply = await server.replica.capabilities(deadline)
            return Capabilities(
                reply.version,
                reply.isa,
                reply.threads,
                tuple(info.name for info in reply.types),
                {info.name: info.covers for info in reply.profiles},
                {f.name: getattr(reply.limits, f.name) for f in reply.limits.DESCRIPTOR.fields},
            )

        return await self._cluster.run(attempt, deadline)

    async def allocate(self, nbytes: int, deadline: Deadline) -> Array | None:
        async def attempt(server: Server) -> Array | None:
            try:
                if nbytes and self._lane != "stream":
                    return (await server.memory.create(nbytes, deadline)).array()
            except NoSharedMemoryError:
                if self._lane == "shared":
                    raise
            return None

        return await self._cluster.run(attempt, deadline)

    async def close(self) -> None:
        await self._cluster.close()
