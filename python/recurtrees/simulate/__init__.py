"""Cohorts with a known truth."""

from recurtrees.simulate.health_records import EhrSimulation, ehr
from recurtrees.simulate.monthly import nonproportional, proportional
from recurtrees.simulate.poisson_process import poisson
from recurtrees.simulate.simulation import Simulation

__all__ = ["EhrSimulation", "Simulation", "ehr", "nonproportional", "poisson", "proportional"]
