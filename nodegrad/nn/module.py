"""`Module`: anything that holds parameters."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from nodegrad.engine import modes
from nodegrad.nn.parts import Holder, parts

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Module(Holder):
    """The base of every model. Subclass it, keep `Value`s in attributes, and define `__call__`.

    Parameters are found in the attributes: leaves and other modules, also inside lists, tuples,
    dicts and arrays.
    """

    def zero_grad(self, set_to_none: bool = True) -> None:
        """A `grad` is always a number, so it becomes 0 whatever PyTorch's `set_to_none` says."""
        for parameter in self.parameters():
            parameter.grad = 0.0

    @property
    def training(self) -> Any:
        """Whether dropout is on. It is off after `eval`, and inside `predict` and validation."""
        state = vars(self).get("training", True)
        return not modes.mode.evaluating if state is True else state

    @training.setter
    def training(self, state: Any) -> None:
        vars(self)["training"] = state

    def train(self, mode: bool = True) -> Self:
        """Set `training` on this module and on all that it holds."""
        for _, part in parts(self, deep=True):
            if isinstance(part, Holder):
                vars(part)["training"] = bool(mode)
        return self

    def eval(self) -> Self:
        """Turn dropout off, until `train` is called."""
        return Module.train(self, False)

    # These need NumPy, which is imported only once they are called.

    def predict(self, X: Any, jit: bool | None = None) -> NDArray[Any]:
        """The outputs for each row of X: of shape (rows,) for one output, else (rows, outputs)."""
        from nodegrad.nn.inference import predict

        return predict(self, X, jit)

    def state_dict(self) -> dict[str, NDArray[Any]]:
        """The parameters as arrays in `torch.nn.Linear`'s shapes, under keys like layers.0.bias."""
        from nodegrad.nn.state import state_dict

        return state_dict(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take on the weights of a `state_dict`. If they do not fit, nothing changes."""
        from nodegrad.nn.state import load_state_dict

        load_state_dict(self, state)
