"""`check_layer`: a forward function, and the backward function that goes with it."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nodegrad.check.array_checks import check_arrays, home_of
from nodegrad.check.finite_differences import Array
from nodegrad.check.layout import Layout, copied, is_one_array, real
from nodegrad.check.report import Report
from nodegrad.support.nesting import flatten
from nodegrad.support.tensors import is_tensor, plain


def check_layer(
    forward: Callable[..., Any],
    backward: Callable[..., Any] | None,
    *inputs: Any,
    rtol: float | None = None,
    sample: int | None = None,
) -> Report:
    """Check a layer's backward pass against its forward pass, and find the line at fault.

    `forward(*inputs)` returns `out` or `(out, cache)`. `backward` takes `dout` or `(dout, cache)`,
    and returns the inputs' gradients in order. For tensors, None checks PyTorch's own autograd.
    """
    names, home = _names(forward, len(inputs)), home_of(backward or forward)
    if backward is None and hasattr(forward, "named_parameters"):
        parameters = dict(forward.named_parameters())
        forward = _with_parameters(forward, len(inputs))
        names, inputs = [*names, *parameters], (*inputs, *parameters.values())
    layer = _Layer(forward, backward, inputs, names)
    layout = Layout({layer.names[k]: inputs[k] for k in layer.checked})
    upstream = layer.upstream[0] if len(layer.upstream) == 1 else None
    report = check_arrays(layer.cost, layer.gradient, layout, rtol, sample, home, upstream)
    if skipped := [layer.names[k] for k in _ranked(inputs, 0) if k not in layer.checked]:
        report.remarks.append(f"Not checked, as backward gives no gradient: {', '.join(skipped)}.")
    return report


class _Layer:
    """The layer as one cost: its outputs, weighted by a random `upstream` gradient."""

    def __init__(
        self,
        forward: Callable[..., Any],
        backward: Callable[..., Any] | None,
        inputs: Sequence[Any],
        names: Sequence[str],
    ) -> None:
        self.forward, self.backward, self.inputs = forward, backward, inputs
        self.names = names
        self.arity = len(_required(backward)) if backward else 0
        if not backward and not any(map(is_tensor, inputs)):
            raise TypeError("backward can be None only if the inputs are PyTorch tensors")
        outputs, rng = self._outputs(self._fresh({}))[0], np.random.default_rng(0)
        self.upstream = [rng.normal(size=real(out, "the output").shape) for out in outputs]
        self.checked = self._owners(self._run_backward({}))
        if not self.checked:
            raise ValueError("backward must return the gradients of the inputs, in their order")

    def _fresh(self, x: Mapping[str, Any]) -> list[Any]:
        """The inputs. A layer may write to them, as batch norm does to its running mean."""
        pairs = zip(self.names, self.inputs, strict=True)
        return [x[name] if name in x else copied(given) for name, given in pairs]

    def _outputs(self, inputs: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any] | None]:
        """The outputs, and the cache if there is one. PyTorch lets no layer write to a leaf."""
        result = self.forward(*(x.clone() if is_tensor(x) else x for x in inputs))
        if not isinstance(result, tuple):
            return [result], None
        if not self.backward:
            return [out for out in result if is_tensor(out) and out.is_floating_point()], None
        if self.arity == len(result):
            return result[:-1], result[-1:]
        return result[:1], [result[1:]] if self.arity == 2 else result[1 : self.arity]

    def cost(self, x: Mapping[str, Any]) -> Any:
        outputs = [np.asarray(plain(out)) for out in self._outputs(self._fresh(x))[0]]
        total = sum(np.vdot(out, dout) for out, dout in zip(outputs, self.upstream, strict=True))
        return np.asarray(total, outputs[0].dtype if outputs[0].dtype.kind == "f" else None)

    def gradient(self, x: Mapping[str, Any]) -> Any:
        found = self._run_backward(x)
        if isinstance(found, Mapping):
            return found
        return {self.names[k]: found[place] for k, place in self.checked.items()}

    def _run_backward(self, x: Mapping[str, Any]) -> Any:
        inputs = self._fresh(x)
        leaves = [t for t in inputs if not self.backward and is_tensor(t) and t.is_floating_point()]
        for leaf in leaves:
            leaf.requires_grad_()
        outputs, cache = self._outputs(inputs)
        upstream = [_like(out, dout) for out, dout in zip(outputs, self.upstream, strict=True)]
        if not self.backward:
            autograd = sys.modules["torch"].autograd
            return autograd.grad(outputs, leaves, upstream, materialize_grads=True)
        extra = inputs[: max(self.arity - 1, 0)] if cache is None else cache
        found = self.backward(*upstream, *extra)
        is_several = isinstance(found, (tuple, list)) and len(self.inputs) > 1
        return found if is_several or isinstance(found, Mapping) else _as_tuple(found, self.inputs)

    def _owners(self, found: Any) -> dict[int, int]:
        """For each input that has a gradient, where that is among the results."""
        if isinstance(found, Mapping):
            return dict.fromkeys(_ranked(self.inputs, 0), 0)
        owners = sorted(_ranked(self.inputs, len(found)))
        if len(found) == len(self.inputs):
            owners = list(range(len(found)))
        elif len(found) > len(owners):
            raise ValueError(
                f"backward returns {len(found)} gradients, but only {len(owners)} of the inputs "
                "are numbers: pass the weights as inputs too, or return fewer"
            )
        pairs = enumerate(zip(owners, found, strict=False))
        return {k: place for place, (k, gradient) in pairs if gradient is not None}


def _as_tuple(found: Any, inputs: Sequence[Any]) -> Sequence[Any]:
    is_wrapped = isinstance(found, tuple) and not isinstance(inputs[0], (tuple, list))
    return found if is_wrapped else (found,)


def _ranked(inputs: Sequence[Any], wanted: int) -> list[int]:
    """The inputs with gradients: float arrays, and if more are wanted floats, then integers."""
    ranks = [_rank(x) for x in inputs]
    chosen: list[int] = []
    for rank in range(3):
        if not rank or len(chosen) < wanted:
            chosen += [k for k, own in enumerate(ranks) if own == rank]
    return chosen


def _rank(x: Any) -> int:
    arrays = [np.asarray(plain(leaf)) for _, leaf in flatten(x, is_one_array)[0]]
    kinds = {array.dtype.kind for array in arrays}
    if kinds == {"f"}:
        return 0 if is_tensor(x) or any(array.ndim for array in arrays) else 1
    return 2 if kinds and kinds <= set("fiu") and not isinstance(x, Mapping) else 3


def _with_parameters(module: Any, count: int) -> Callable[..., Any]:
    """A PyTorch module as a function of its inputs and then its parameters. It is not changed."""
    names = [name for name, _ in module.named_parameters()]

    def forward(*given: Any) -> Any:
        like = next(x for x in given[::-1] if is_tensor(x) and x.is_floating_point())
        buffers = {name: x.clone() for name, x in module.named_buffers()}
        state = {name: x.to(like) if x.is_floating_point() else x for name, x in buffers.items()}
        state |= zip(names, given[count:], strict=True)
        return sys.modules["torch"].func.functional_call(module, state, given[:count])

    return forward


def _like(out: Any, numbers: Array) -> Any:
    return out.new_tensor(numbers) if is_tensor(out) else numbers.copy()[()]


def _required(f: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(f).parameters.values()
    except ValueError:
        return []
    return [p.name for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]


def _names(forward: Callable[..., Any], count: int) -> list[str]:
    """PyTorch's `apply` and its modules hand their arguments on to a method called `forward`."""
    inner = getattr(getattr(forward, "__self__", forward), "forward", forward)
    names = _required(forward) or _required(inner)
    names = names[len(names) > count :]  # a custom function's context comes first
    return [*names, *(f"input{k + 1}" for k in range(len(names), count))][:count]
