"""Update rules: each maps a weight w, its moments m and v and its gradient g to the new (w, m, v).

`rate` is the step size. `a` and `b` are the rule's own constants, which `control.prepare_step` works out.
"""

from collections.abc import Callable

import numpy as np

from densa.engine.maths.activations import Value

Rule = Callable[..., tuple[Value, ...]]


def descent(w: Value, m: Value, v: Value, g: Value, rate: Value, a: Value, b: Value, eps: Value) -> tuple[Value, ...]:
    return w - rate * g, m, v


def momentum(w: Value, m: Value, v: Value, g: Value, rate: Value, a: Value, b: Value, eps: Value) -> tuple[Value, ...]:
    """`a` is the momentum. The velocity m includes the rate."""
    m = a * m - rate * g
    return w + m, m, v


def nesterov(w: Value, m: Value, v: Value, g: Value, rate: Value, a: Value, b: Value, eps: Value) -> tuple[Value, ...]:
    m = a * m - rate * g
    return w + (a * m - rate * g), m, v


def adam(w: Value, m: Value, v: Value, g: Value, rate: Value, a: Value, b: Value, eps: Value) -> tuple[Value, ...]:
    """Kingma and Ba, 2015, with both bias corrections folded into `rate`. `a` is 1 - beta_1; `b` is 1 - beta_2."""
    m = m + a * (g - m)
    v = v + b * (g * g - v)
    return w - rate * m / (np.sqrt(v) + eps), m, v


def gradient(w: Value, m: Value, v: Value, g: Value, rate: Value, a: Value, b: Value, eps: Value) -> tuple[Value, ...]:
    """Leave the gradient in m, for a solver outside the loop."""
    return w, g, v


def regularised(rule: Rule) -> Rule:
    """`rule` on the batch's summed gradient, with the L2 penalty and decoupled decay. Also gives w^2 and g^2."""

    def update(w: Value, m: Value, v: Value, total: Value, *constants: Value) -> tuple[Value, ...]:
        per_row, penalty, keep, *own = constants
        g = total * per_row + penalty * w
        return (*rule(w * keep, m, v, g, *own), w * w, g * g)

    return update


RULES = {f.__name__: regularised(f) for f in (descent, momentum, nesterov, adam, gradient)}
DESCENT, MOMENTUM, NESTEROV, ADAM, GRADIENT = range(len(RULES))
MOMENTS = ("first_moments", "second_moments")
N_MOMENTS = {DESCENT: 0, MOMENTUM: 1, NESTEROV: 1, ADAM: 2, GRADIENT: 1}
