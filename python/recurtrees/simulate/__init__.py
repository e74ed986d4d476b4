"""Cohorts with a known truth."""

from recurtrees.simulate.monthly import nonproportional, proportional
from recurtrees.simulate.poisson_process import poisson
from recurtrees.simulate.simulation import Simulation

__all__ = ["Simulation", "nonproportional", "poisson", "proportional"]
