"""The outcome of modality selection."""

from dataclasses import dataclass
from typing import Self

from yonod_ros.core.frame import Modality
from yonod_ros.sensors.status import Fault


@dataclass(frozen=True)
class Decision:
    modality: Modality
    faults: tuple[Fault, ...] = ()  # why a better modality is not used
    is_degraded: bool = False  # something is broken; night and privacy do not count
    forced_modality: Modality | None = None  # the value of the `modality` setting, unless it is auto
    untrained_modality: Modality | None = None  # the best modality, if the model was not trained on it

    @classmethod
    def from_forced(cls, modality: Modality) -> Self:
        """Return the decision for a caller that selects `modality` itself."""
        return cls(modality, forced_modality=modality)

    @property
    def reason(self) -> str:
        """The explanation that results and diagnostics publish."""
        if self.forced_modality is None:
            reason = ", ".join(self.faults) or "day"
        elif self.modality is Modality.NONE:
            reason = f"{self.forced_modality} is forced, but: {', '.join(self.faults)}"
        else:
            reason = ", ".join(("forced", *self.faults))
        return f"{reason}, not trained on {self.untrained_modality}" if self.untrained_modality else reason


STARTING_DECISION = Decision(Modality.NONE, (Fault.STARTING,), is_degraded=True)
