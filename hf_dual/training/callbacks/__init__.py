"""What a trainer leaves to helpers: averaging, guards, signals, progress, publishing and sharding."""

from hf_dual.training.callbacks.averaging import Average, CheckpointAverage, MovingAverage  # noqa: F401
from hf_dual.training.callbacks.guards import CollapseGuard, FiniteGuard, PlateauGuard  # noqa: F401
from hf_dual.training.callbacks.interruption import Interruption  # noqa: F401
from hf_dual.training.callbacks.progress import ProgressReporter  # noqa: F401
from hf_dual.training.callbacks.publishing import Publisher  # noqa: F401
from hf_dual.training.callbacks.sharding import Shards  # noqa: F401
