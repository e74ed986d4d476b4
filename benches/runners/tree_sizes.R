# The shares of R BART's trees with 1, 2, 3 and more leaves, when the data say nothing about them.
set.seed(1)
x <- matrix(runif(2000 * 5), 2000)
log <- capture.output(
  fit <- BART::gbart(x, rbinom(2000, 1, 0.5), type = "pbart", k = 1e9, ndpost = 400, keepevery = 5)
)
lines <- strsplit(fit$treedraws$trees, "\n")[[1]]
nodes <- as.integer(lines[!grepl(" ", lines)])
cat("  R BART:", round(prop.table(table(pmin((nodes + 1) / 2, 4))), 3), "\n")
