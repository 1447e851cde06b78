"""Loads a bundle's weights into a network."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from yonod_ros.core.errors import InputError, ModelError
from yonod_ros.core.model_spec import ModelSpec
from yonod_ros.inference.bundle import Bundle

if TYPE_CHECKING:
    from torch import nn

type NetworkBuilder[N: nn.Module] = Callable[[ModelSpec], N]


def load_weights[N: nn.Module](bundle: Bundle, build_network: NetworkBuilder[N]) -> N:
    """Return the network that `build_network` makes for `bundle`, with its weights, in float32 and evaluation mode."""
    try:
        weights, network = bundle.get_weights(), build_network(bundle.spec)
    except InputError as error:
        raise ModelError(str(error)) from error
    expected = {name: value.shape for name, value in network.state_dict().items()}
    actual = {name: value.shape for name, value in weights.items()}
    if mismatch := next((name for name in (*expected, *actual) if expected.get(name) != actual.get(name)), None):
        model = f"{bundle.spec.architecture}, with {len(bundle.spec.labels)} labels"
        raise ModelError(f"{bundle.path}: the weights do not fit {model} (at {mismatch})")
    network.load_state_dict(weights, assign=True)  # shares their memory
    return network.float().eval()
