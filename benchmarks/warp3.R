# Warp-III on the chains in a folder. Prints the log evidence and the CPU seconds of the bridge.
# Usage: Rscript warp3.R MODEL FOLDER CHAINS SEED
suppressMessages(library(bridgesampling))
arguments <- commandArgs(trailingOnly = TRUE)
read <- function(name) unname(as.matrix(read.table(file.path(arguments[2], name))))

# Each builder returns the log posterior of one unconstrained draw.
table_model <- function(rule) function() {
  counts <- read("counts")
  trials <- read("trials")
  first <- seq_len(nrow(counts))
  constant <- sum(lfactorial(dim(counts))) + sum(lchoose(trials, counts))
  misses <- trials - counts
  function(x, data) {
    # The log ratios of the spacings between ordered supports, to the last spacing.
    a <- exp(c(x[first], 0))
    b <- exp(c(x[-first], 0))
    a <- a / sum(a)
    b <- b / sum(b)
    p <- rule(cumsum(a)[first], rep(cumsum(b)[-length(b)], each = length(first)))
    constant + sum(log(a), log(b), counts * log(p) + misses * log1p(-p))
  }
}

log_sd_prior <- function(log_sd) sum(log(2) + dnorm(exp(log_sd), log = TRUE) + log_sd)

builders <- list(
  FLMP = table_model(function(a, b) a * b / (a * b + (1 - a) * (1 - b))),
  LIM = table_model(function(a, b) (a + b) / 2),
  TSD = table_model(function(a, b) {
    a <- qnorm(a)
    b <- qnorm(b)
    total <- a * abs(a) + b * abs(b)
    pnorm(sign(total) * sqrt(abs(total)))
  }),
  binomial = function() {
    y <- c(read("y"))
    trials <- c(read("trials"))
    function(x, data) {
      z <- x[-(1:2)]
      dnorm(x[1], 0, 1.5, log = TRUE) + log_sd_prior(x[2]) + sum(dnorm(z, log = TRUE)) +
        sum(dbinom(y, trials, plogis(x[1] + exp(x[2]) * z), log = TRUE))
    }
  },
  normal = function() {
    y <- t(read("y"))
    design <- read("design")
    noise <- c(read("noise"))
    function(x, data) {
      z <- x[-(1:6)]
      effects <- matrix(x[1:3] + exp(x[4:6]) * z, nrow = 3)
      sum(dnorm(x[1:3], 0, 2, log = TRUE)) + log_sd_prior(x[4:6]) + sum(dnorm(z, log = TRUE)) +
        sum(dnorm(y, design %*% effects, noise, log = TRUE))
    }
  }
)

log_posterior <- compiler::cmpfun(builders[[arguments[1]]]())
draws <- read("draws")
colnames(draws) <- paste0("x", seq_len(ncol(draws)))
chain <- sort(rep_len(seq_len(as.integer(arguments[3])), nrow(draws)))
chains <- coda::mcmc.list(lapply(split.data.frame(draws, chain), coda::mcmc))
bound <- setNames(rep(Inf, ncol(draws)), colnames(draws))
invisible(lapply(c("Matrix", "mvtnorm", "Brobdingnag", "stringr"), loadNamespace))
set.seed(as.integer(arguments[4]))
spent <- system.time(
  fit <- bridge_sampler(
    chains, log_posterior, data = NULL, lb = -bound, ub = bound, method = "warp3", silent = TRUE
  )
)
cat(format(fit$logml, digits = 15), spent[["user.self"]] + spent[["sys.self"]], "\n")
