"""The settings that tuning tries. Each is a change to one member of the recipe, so the recipe is never restated."""

from collections.abc import Callable, Collection
from dataclasses import replace

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from densa._util.types import State
from densa.models.params import hidden_widths
from densa.models.plan import MemberRecipe

Change = State

# For each change: the setting that it moves, its range, and the value that moves nothing.
_CHANGES: dict[str, tuple[str, BaseDistribution, object]] = {
    "epochs": ("max_iter", FloatDistribution(0.5, 6, log=True), 1.0),
    "width": ("hidden_layer_sizes", FloatDistribution(0.5, 3, log=True), 1.0),
    "depth": ("hidden_layer_sizes", IntDistribution(-1, 1), 0),
    "rate": ("learning_rate_init", FloatDistribution(0.25, 3, log=True), 1.0),
    "batch": ("batch_size", FloatDistribution(0.5, 2, log=True), 1.0),
    "dropout": ("dropout", FloatDistribution(-0.15, 0.3), 0.0),
    "decay": ("weight_decay", FloatDistribution(0.1, 6, log=True), 1.0),
    "penalty": ("alpha", FloatDistribution(0.01, 100, log=True), 1.0),
    "gain": ("gain", FloatDistribution(0.5, 3, log=True), 1.0),
    "smoothing": ("label_smoothing", CategoricalDistribution([None, 0.0, 0.1]), None),
    "activation": ("activation", CategoricalDistribution([None, "relu", "mish", "selu"]), None),
}
# A short search has too few trials to learn from, so it begins with the moves that most often pay.
OPENINGS: tuple[Change, ...] = (
    {"epochs": 3.0},
    {"epochs": 1.5, "width": 2.0, "rate": 0.7},
    {"epochs": 2.0, "gain": 2.0, "dropout": -0.08, "decay": 0.5},
    {"dropout": 0.15, "decay": 3.0, "gain": 0.7},
)
SMALLEST_FACTOR = 0.5


class Space:
    """`fixed` names the settings that the user gave, which stay as they are."""

    def __init__(self, members: list[MemberRecipe], fixed: Collection[str], *, has_classes: bool) -> None:
        self._members = members
        self.distributions: dict[str, BaseDistribution] = {"member": CategoricalDistribution(range(len(members)))}
        for name, (setting, distribution, _) in _CHANGES.items():
            if setting not in fixed and any(_applies(setting, m, has_classes) for m in members):
                self.distributions[name] = distribution

    def complete(self, change: Change, member: int) -> Change:
        """`change` with a value for every dimension of the space, and for no other."""
        unchanged = {name: value for name, (_, _, value) in _CHANGES.items()}
        return {name: (unchanged | change | {"member": member})[name] for name in self.distributions}

    def openings(self) -> list[Change]:
        """`OPENINGS` for each member, less those that would repeat a network."""
        changes = [self.complete(change, member) for change in OPENINGS for member in range(len(self._members))]
        members = [*self._members, *map(self.member, changes)]
        return [change for i, change in enumerate(changes, len(self._members)) if members[i] not in members[:i]]

    def member(self, change: Change) -> MemberRecipe:
        """The member that `change` makes of one of the recipe's."""
        base = self._members[change["member"]]
        gain = round(base.gain * change.get("gain", 1), 2)
        return replace(base, settings=base.settings | _changed(base.settings, change), gain=gain)

    def affordable(self, change: Change, fits: Callable[[MemberRecipe], bool]) -> MemberRecipe | None:
        """The member for `change`, made shorter and narrower until it `fits`."""
        change = dict(change)
        while not fits(member := self.member(change)):
            shrinkable = [name for name in ("epochs", "width") if change.get(name, 0) > SMALLEST_FACTOR]
            if not shrinkable:
                return None
            # Work grows with the square of the width.
            change[max(shrinkable, key=lambda name: change[name] ** (2 if name == "width" else 1))] *= 0.9
        return member


def _applies(setting: str, member: MemberRecipe, has_classes: bool) -> bool:
    settings = member.settings
    has_layers, is_stochastic = bool(hidden_widths(settings["hidden_layer_sizes"])), settings.get("solver") != "lbfgs"
    return {
        "hidden_layer_sizes": has_layers,
        "activation": has_layers,
        "dropout": has_layers and is_stochastic,
        "label_smoothing": has_classes,
        "gain": member.sources is not None,
    }.get(setting, bool(settings.get(setting)))


def _changed(settings: State, change: Change) -> State:
    changed: State = {}
    for name, value in change.items():
        setting, _, neutral = _CHANGES.get(name, ("", None, value))
        before = changed.get(setting, settings.get(setting))
        if value == neutral:
            continue
        if name in ("smoothing", "activation"):
            changed[setting] = value
        elif name == "dropout":
            changed[setting] = round(min(max((before or 0) + value, 0), 0.7), 3)
        elif name == "width":
            changed[setting] = tuple(max(8, 16 * round(width * value / 16)) for width in hidden_widths(before))
        elif name == "depth":
            widths = hidden_widths(before)
            changed[setting] = (widths + widths[-1:])[: max(1, len(widths) + value)]
        elif isinstance(before, int):
            changed[setting] = max(1, round(before * value))
        elif isinstance(before, float):
            changed[setting] = float(f"{before * value:.3g}")
    return changed
