"""The prior and the length of the run."""

from collections.abc import Mapping
from dataclasses import dataclass

from recurtrees._base.arguments import number_between, whole_number
from recurtrees._base.errors import DataError
from recurtrees.bart.tuning import Effort

MAX_TREES = 2000
MAX_CHAINS = 256
MAX_SWEEPS = 1_000_000_000

DEFAULT_LEAF_SCALES: Mapping[str, Mapping[float, float]] = {
    "probit": {1.5: 1.0},
    "logit": {3.0: 1.0},
    "cloglog": {1.0: 0.4, 3.0: 0.45, 7.0: 0.15},
}


@dataclass(frozen=True)
class Settings:
    trees: int
    base: float
    power: float
    leaf_sds: tuple[tuple[float, float], ...]
    """Each tree's leaves have one of these standard deviations, with the chance beside it."""
    sparse: bool
    imputer_trees: int
    chains: int
    warmup: int
    draws: int
    thin: int
    segment_passes: int
    seed: int
    frailty: bool = False
    treatment: str | None = None

    @property
    def sweeps(self) -> int:
        return self.warmup + self.draws * self.thin


def checked_effort(default: Effort, **given: int | None) -> Effort:
    """With any of the lengths given, the run is exactly as long as asked."""
    limits = {"chains": (1, MAX_CHAINS), "warmup": (0, MAX_SWEEPS)}
    chosen = {
        name: whole_number(name, value, *limits.get(name, (1, MAX_SWEEPS)))
        for name, value in given.items()
        if value is not None
    }
    effort = default._replace(**chosen)
    if chosen.keys() - {"segment_passes"}:
        effort = effort._replace(most_chains=effort.chains)
    sweeps = (effort.warmup + effort.draws * effort.thin) * effort.segment_passes
    if sweeps > MAX_SWEEPS:
        raise DataError(
            f"A chain would make {sweeps:,} passes and the limit is {MAX_SWEEPS:,}. "
            "Lower `draws`, `thin` or `segment_passes`."
        )
    return effort


def leaf_sds(
    leaf_scale: float | Mapping[float, float] | None, link: str, trees: int
) -> tuple[tuple[float, float], ...]:
    """A scale is the prior sd of f: a leaf's sd times the root of the number of trees."""
    widest = 5 * trees**0.5
    if leaf_scale is None:
        leaf_scale = {min(sd, widest): x for sd, x in DEFAULT_LEAF_SCALES[link].items()}
    mixture = list(leaf_scale.items()) if isinstance(leaf_scale, Mapping) else [(leaf_scale, 1.0)]
    whole_number("the number of leaf scales", len(mixture), 1, 64)
    checked = sorted(
        (number_between("leaf_scale", scale, 0.001, 100), number_between("leaf_scale", chance, 0))
        for scale, chance in mixture
    )
    if checked[-1][0] > widest:
        raise DataError("A leaf's sd, `leaf_scale / sqrt(trees)`, can be at most 5.")
    total = sum(chance for _, chance in checked)
    return tuple((scale / trees**0.5, chance / total) for scale, chance in checked)
