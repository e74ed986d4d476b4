# Samples with an R peer. benches/peers.py describes the arguments and files.
# A file `settings`, if there is one, holds a list of further arguments for BART::gbart.
arguments <- commandArgs(TRUE)
peer <- arguments[1]
link <- arguments[2]
setwd(arguments[3])
counts <- as.list(as.integer(arguments[4:8]))
names(counts) <- c("watched", "chains", "warmup", "draws", "thin")
attach(counts)

read_doubles <- function(name) readBin(name, "double", file.size(name) / 8)
y <- read_doubles("y")
x <- matrix(read_doubles("x"), nrow = length(y))
cpu <- function(time) time[["user.self"]] + time[["sys.self"]]

bart_fit <- function(warmup, draws, thin) {
  type <- c(probit = "pbart", logit = "lbart")[[link]]
  further <- if (file.exists("settings")) dget("settings")
  do.call(BART::gbart, c(list(x, y, type = type, ntree = 50L, nskip = warmup, ndpost = draws,
                              keepevery = thin, printevery = .Machine$integer.max), further))
}

# The package times its compiled call alone, but warm-up and set-up are inside that call.
bart_chain <- function(seed) {
  set.seed(seed)
  fit <- bart_fit(warmup, draws, thin)
  seconds <- (cpu(fit$proc.time) - setup) * draws * thin / (warmup + draws * thin - 1)
  list(seconds = seconds, p = t(fit$prob.train[, seq_len(watched), drop = FALSE]))
}

dbarts_chain <- function(seed) {
  control <- dbarts::dbartsControl(n.trees = 50L, n.chains = 1L, n.threads = 1L, n.thin = thin,
                                   rngSeed = seed, updateState = FALSE)
  sampler <- dbarts::dbarts(x, y, offset = qnorm(mean(y)), node.prior = normal(2),
                            control = control)
  sampler$run(as.integer(ceiling(warmup / thin)), 0L)
  seconds <- cpu(system.time(kept <- sampler$run(0L, draws)))
  list(seconds = seconds, p = pnorm(kept$train[seq_len(watched), , drop = FALSE]))
}

if (peer == "BART") setup <- cpu(bart_fit(0L, 1L, 1L)$proc.time)
results <- lapply(seq_len(chains), if (peer == "BART") bart_chain else dbarts_chain)
seconds <- sum(sapply(results, `[[`, "seconds"))
writeBin(c(seconds, unlist(lapply(results, `[[`, "p"))), "result")
