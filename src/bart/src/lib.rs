//! Recurrent-event BART: tree MCMC, latent samplers and posterior prediction.
