"""Adam and AdamW."""

from __future__ import annotations

from crenel import _C, Tensor, int64, zeros, zeros_like
from crenel.optim.optimizer import Optimizer, _Group, _Params

__all__ = ["Adam", "AdamW"]


def _options(group: _Group) -> _C._AdamOptions:
    beta1, beta2 = group["betas"]
    return _C._AdamOptions(
        float(group["lr"]),
        float(beta1),
        float(beta2),
        float(group["eps"]),
        float(group["weight_decay"]),
        bool(group["decoupled_weight_decay"]),
        bool(group["maximize"]),
    )


class Adam(Optimizer):
    """Adam, in one pass over memory.

    The state of a parameter is "step", "exp_avg", "exp_avg_sq" and, with `amsgrad`,
    "max_exp_avg_sq".
    """

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _validate(self, group: _Group) -> None:
        self._refuse(group, "capturable", "differentiable")
        if len(group["betas"]) != 2:
            raise self._error(ValueError, f"betas must be a pair, but got {group['betas']}")
        _options(group).validate()

    def _update(self, group: _Group, parameters: list[Tensor], gradients: list[Tensor]) -> None:
        amsgrad = group["amsgrad"]
        states = [self.state[parameter] for parameter in parameters]
        for parameter, state in zip(parameters, states, strict=True):
            if "step" not in state:
                state["step"] = zeros((), dtype=int64)
                state["exp_avg"] = zeros_like(parameter)
                state["exp_avg_sq"] = zeros_like(parameter)
            if amsgrad and "max_exp_avg_sq" not in state:
                state["max_exp_avg_sq"] = zeros_like(parameter)
        _C._adam_step(
            parameters,
            gradients,
            [state["step"] for state in states],
            [state["exp_avg"] for state in states],
            [state["exp_avg_sq"] for state in states],
            [state["max_exp_avg_sq"] for state in states] if amsgrad else [],
            _options(group),
        )


class AdamW(Adam):
    """Adam that shrinks the weights directly, rather than through their gradients."""

    def __init__(
        self,
        params: _Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )
