"""The methods by name. A new one is a file and a line in `METHODS`."""

from torch import nn

from incseg.checkpoint import State
from incseg.errors import UserError, suggestion
from incseg.methods.feature_replay import FeatureReplay
from incseg.methods.icarl import Icarl
from incseg.methods.ilt import Ilt
from incseg.methods.lucir import Lucir
from incseg.methods.lwf import Lwf
from incseg.methods.method import Method
from incseg.methods.mib import Mib
from incseg.methods.mnemonics import Mnemonics
from incseg.methods.plop import Plop
from incseg.methods.ssre import Ssre
from incseg.methods.tpcil import Tpcil
from incseg.models.network import Network

METHODS: dict[str, type[Method]] = {
    "feature-replay": FeatureReplay,
    "ilt": Ilt,
    "mib": Mib,
    "plop": Plop,
    "lwf": Lwf,
    "icarl": Icarl,
    "lucir": Lucir,
    "tpcil": Tpcil,
    "ssre": Ssre,
    "mnemonics": Mnemonics,
}
DEFAULT_METHOD = "feature-replay"


def find_method(typed: str) -> tuple[str, type[Method]]:
    name = typed.strip().lower().replace("_", "-")
    if name not in METHODS:
        raise UserError(f"There is no method '{typed}'. {suggestion(name, METHODS)}")
    return name, METHODS[name]


def check_fit(name: str, network: Network, state: State | None) -> None:
    """Refuse a pairing that the method cannot work with. `state` is None for a base, which is about to build it."""
    needs, architecture = METHODS[name].needs, network.architecture
    if architecture.task not in needs.tasks:
        fitting = ", ".join(other for other, method in METHODS.items() if architecture.task in method.needs.tasks)
        raise UserError(f"{name} needs a background, which {architecture.task} lacks. Choose from: {fitting}.")
    if needs.head not in (None, "cosine" if architecture.cosine else "linear"):
        raise UserError(f"{name} needs a {needs.head} head. Train a base for it: incseg train-base --method {name}.")
    kernels = (layer.kernel_size for layer in network.encoder.modules() if isinstance(layer, nn.Conv2d))
    if needs.convolutions and (3, 3) not in kernels:
        raise UserError(f"{name} needs 3×3 convolutions, which {architecture.model} lacks. Choose a ResNet or DeepLab.")
    if state is not None and not state.keys() >= set(needs.state):
        raise UserError(
            f"{name} needs what it stores about earlier steps, and this checkpoint was made with another method. "
            f"Start from the base: incseg train-base --from m0.pt --method {name} --out {name}/m0.pt."
        )
