# R's versions of the trial analyses. Usage: Rscript peers.R ROWS.csv OUT.csv TIME ANALYSIS...
# ROWS has id, start, stop, event, death, a 0/1 arm, and any other covariates.
suppressMessages({ library(survival); library(mets) })
args <- commandArgs(TRUE)
rows <- read.csv(args[1])
time <- as.numeric(args[3])
terms <- setdiff(names(rows), c("id", "start", "stop", "event", "death", "site"))
last <- !duplicated(rows$id, fromLast = TRUE)

# mets reads one status a row. It sees no censoring after a last row that ends in an event, so such
# a subject gets a closing row.
status <- local({
  closing <- transform(rows[last & rows$event == 1, ], start = stop, stop = stop + 1e-7,
                       event = 0 * event)
  all <- rbind(transform(rows, death = death * (1 - event)), closing)
  transform(all[order(all$id, all$stop), ], status = event + 2 * death)
})
found <- function(term, estimate, se = NA) data.frame(term, estimate, se, row.names = NULL)
cox <- function(outcome = quote(Surv(start, stop, event)), data = rows, extra = NULL) {
  coxph(reformulate(c(terms, extra), outcome), data, cluster = id, model = TRUE,
        control = coxph.control(eps = 1e-11, toler.chol = 1e-13, timefix = FALSE))
}
of_cox <- function(fit) found(terms, coef(fit), sqrt(diag(fit$var)))
zph <- function(...) {
  table <- cox.zph(...)$table
  found(rownames(table), table[, "chisq"])
}
first <- rows[ave(rows$event, rows$id, FUN = cumsum) == rows$event, ]

analyses <- list(
  ghosh_lin = function() {
    form <- reformulate(c(terms, "cluster(id)"), quote(Event(start, stop, status)))
    fit <- recreg(form, status, cause = 1, death.code = 2)
    found(terms, fit$coef, fit$se.coef)
  },
  ghosh_lin_strata = function() {
    form <- reformulate(c(terms, "strata(site)", "cluster(id)"), quote(Event(start, stop, status)))
    fit <- recreg(form, status, cause = 1, death.code = 2, cens.model = ~strata(site))
    found(terms, fit$coef, fit$se.coef)
  },
  while_alive = function() {
    fit <- WA_recurrent(Event(start, stop, status) ~ treatment + cluster(id),
                        data = transform(status, treatment = factor(arm)), time = time)$RAW
    found(c("mean 0", "mean 1", "rate 0", "rate 1"), c(coef(fit$meanN), coef(fit$ratio.means)),
          sqrt(c(diag(vcov(fit$meanN)), diag(vcov(fit$ratio.means)))))
  },
  mean = function() {
    fit <- recurrentMarginal(Event(start, stop, status) ~ strata(arm) + cluster(id), status,
                             cause = 1, death.code = 2)
    at <- sapply(0:1, function(arm) max(which(fit$strata == arm & fit$times <= time)))
    found(c("mean 0", "mean 1"), fit$mu[at], fit$se.mu[at])
  },
  negative_binomial = function() {
    subjects <- rows[last, ]
    subjects$count <- c(rowsum(rows$event, rows$id))
    subjects$exposure <- c(rowsum(rows$stop - rows$start, rows$id))
    fit <- MASS::glm.nb(reformulate(c(terms, "offset(log(exposure))"), "count"), subjects,
                        control = glm.control(epsilon = 1e-10, maxit = 100))
    found(c(terms, "intercept", "dispersion", "log-likelihood"),
          c(coef(fit)[c(terms, "(Intercept)")], 1 / fit$theta, fit$twologlik / 2),
          c(sqrt(diag(vcov(fit)))[terms], NA, NA, NA))
  },
  strata = function() of_cox(cox(extra = "strata(site)")),
  death = function() of_cox(cox(quote(Surv(start, stop, death)))),
  first_event = function() of_cox(cox(data = first)),
  first_composite = function() of_cox(cox(quote(Surv(start, stop, pmax(event, death))), first)),
  composite = function() of_cox(cox(quote(Surv(start, stop, status > 0)), status)),
  zph_km = function() zph(cox()),
  zph_identity = function() zph(cox(), transform = "identity"),
  zph_log_strata = function() zph(cox(extra = "strata(site)"), transform = "log")
)
results <- lapply(args[-(1:3)], function(name) {
  seconds <- system.time(table <- suppressWarnings(analyses[[name]]()))
  cbind(analysis = name, table, seconds = seconds[["user.self"]] + seconds[["sys.self"]])
})
write.csv(do.call(rbind, results), args[2], row.names = FALSE, na = "")
