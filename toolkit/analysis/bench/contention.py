"""Whether other programs took the cores that the models needed."""

from __future__ import annotations

import os
import time
from typing import NamedTuple

import psutil

from toolkit.models.runtime import thread_budget

LEAST_WORK = 0.25  # seconds; the system counts in hundredths, so less cannot be judged
TOLERANCE = 0.25  # of a core
NOT_WORK = ("idle", "iowait", "guest", "guest_nice", "interrupt", "dpc")  # or counted under another name too


class CpuTimes(NamedTuple):
    """Seconds so far."""

    wall: float
    ours: float
    everyones: float  # on the cores that this process may use
    cores: int

    @classmethod
    def now(cls) -> CpuTimes:
        cores = psutil.cpu_times(percpu=True)
        if hasattr(os, "sched_getaffinity"):
            allowed = os.sched_getaffinity(0)
            cores = [core for index, core in enumerate(cores) if index in allowed] or cores
        work = sum(spent for core in cores for kind, spent in core._asdict().items() if kind not in NOT_WORK)
        return cls(time.monotonic(), sum(os.times()[:4]), work, len(cores))

    def busy_since(self, before: CpuTimes) -> bool:
        """Whether the others used more cores than the models leave free."""
        ours, spare = self.ours - before.ours, max(0, self.cores - thread_budget())
        others = self.everyones - before.everyones - ours
        return ours >= LEAST_WORK and others > (spare + TOLERANCE) * (self.wall - before.wall)
