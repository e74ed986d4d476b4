"""Recurrent-event BART (Sparapani et al. 2018)."""
