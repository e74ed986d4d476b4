"""One outcome's model within a fit: its chains, and how many it turns out to need."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from recurtrees._base.arrays import Floats
from recurtrees._runtime.execution import Execution, Job
from recurtrees.bart import diagnostics, tuning
from recurtrees.bart.chains import Chain, Problem, Runner
from recurtrees.bart.checkpoint import Checkpoint
from recurtrees.bart.plan import Plan
from recurtrees.bart.posterior import Posterior, TreeDraws
from recurtrees.bart.settings import Settings
from recurtrees.bart.tuning import Need, Tables


class Outcome(NamedTuple):
    """What one model drew. Its draws are the posterior's `events`, even if they are of death."""

    posterior: Posterior
    traces: dict[str, Floats]
    seconds: float


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    plan: Plan
    death: bool
    offset: float
    settings: Settings
    """With the first chains."""
    tables: Tables | None
    most_chains: int
    need: Need

    @property
    def sweep_cost(self) -> int:
        """In microseconds, roughly."""
        return math.ceil(1e6 * tuning.sweep_seconds(self.plan.rows))

    @property
    def most_cost(self) -> int:
        return self.most_chains * self.settings.sweeps * self.sweep_cost

    def sample(self, execution: Execution, running: Job, checkpoint: Checkpoint | None) -> Outcome:
        """Runs the first chains, then as many more as their disagreement asks for."""
        cost, settings = self.sweep_cost, self.settings
        weighted = running._replace(advance=lambda sweeps: running.advance(sweeps * cost))
        saved = checkpoint.chains.get(self.name, []) if checkpoint else []
        weighted.advance(sum(chain.sweep for chain in saved))
        runner = Runner(
            self.problems(),
            execution,
            self.plan.footprint(replace(settings, chains=self.most_chains)),
            partial(checkpoint.save, self.name) if checkpoint else None,
        )
        chains, count, wanted = saved, 0, settings.chains
        while count < wanted:
            count = wanted
            chains = runner.finish(chains + [Chain()] * (count - len(chains)), weighted)
            outcome = self.outcome(chains[:count], count // settings.chains, execution)
            wanted = self._chains_wanted(outcome)
        weighted.advance((self.most_chains - len(chains)) * settings.sweeps)
        return outcome

    def problems(self) -> list[Problem]:
        plan, settings = self.plan, self.settings
        return [
            Problem(
                plan.layout,
                cohort,
                settings,
                self.death,
                self.offset,
                plan.main_effect(settings.treatment),
                self.tables,
                tuning.GROUPS,
                imputer_draws=math.ceil(tuning.IMPUTER_DRAWS / settings.chains),
            )
            for cohort in plan.cohorts
        ]

    def outcome(self, chains: list[Chain], step: int, execution: Execution) -> Outcome:
        """From every so many draws of the chains."""
        plan, first = self.plan, self.settings
        settings = replace(
            first, chains=len(chains), draws=first.draws // step, thin=first.thin * step
        )
        kept = [chain.thinned(step) for chain in chains] if step > 1 else chains
        whole, imputer = Chain.joined(kept), None if self.death else plan.imputer
        if imputer:
            # The first chains' draws of the regressions are enough.
            regressions = Chain.joined(chains[: first.chains])
            imputer = replace(
                imputer,
                rules=regressions.imputer_rules,
                values=regressions.imputer_values,
                noise_sds=regressions.noise_sds,
                acceptance=tuple(whole.acceptance.reshape(-1, len(imputer.targets)).mean(axis=0)),
            )
        draws = TreeDraws(
            self.offset,
            whole.rules,
            whole.values,
            settings.trees + (settings.treatment is not None),
            whole.frailty_variance if settings.frailty else None,
            self._named_levels(kept),
        )
        posterior = Posterior(
            settings,
            plan.layout,
            plan.variables,
            draws,
            None,
            imputer,
            plan.factors,
            plan.background,
        )
        means = whole.expected_events.reshape(len(chains), -1) / len(plan.cohorts[0].spells.death)
        traces = diagnostics.watched_traces(posterior, plan.watched, means, execution)
        return Outcome(posterior, traces, whole.seconds)

    def _named_levels(self, chains: list[Chain]) -> tuple[np.ndarray, ...]:
        """Each factor's effects, without those of its rare levels."""
        plan, by_chain = self.plan, []
        for number, chain in enumerate(chains):
            sizes = [x.bins for x in plan.cohorts[number % len(plan.cohorts)].factors]
            effects = chain.level_effects.reshape(len(chain.expected_events), -1)
            parts = zip(np.split(effects, np.cumsum(sizes), axis=1), plan.factors, strict=False)
            by_chain.append([part[:, : len(factor.levels) + 1] for part, factor in parts])
        return tuple(np.concatenate(parts) for parts in zip(*by_chain, strict=True))

    def _chains_wanted(self, outcome: Outcome) -> int:
        first, count = self.settings.chains, outcome.posterior.settings.chains
        if count == self.most_chains:
            return count
        share = diagnostics.typical_ess(outcome.traces) / self.need.enough_ess
        if share >= tuning.NEAR_ENOUGH:
            return count
        return min(self.most_chains, first * math.ceil(count / first / share - 0.25))
