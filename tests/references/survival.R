# The figures of survival.json, from the pooled rows that write.py exports. It holds no patient's value.
suppressPackageStartupMessages({library(survival); library(rms); library(jsonlite)})
arguments <- commandArgs(trailingOnly = TRUE)

rows <- function(name, categories = NULL) {
  d <- read.csv(file.path(arguments[1], paste0("survival_", name, ".csv")))
  d <- as.data.frame(lapply(d, function(x) ifelse(is.na(x), mean(x, na.rm = TRUE), x)))
  for (one in categories) d[[one]] <- factor(d[[one]])
  d
}

figures <- function(d, terms, horizon) {
  causes <- lapply(seq_len(max(d$ending)), function(cause)
    coxph(as.formula(paste("Surv(time, ending ==", cause, ") ~", terms)), d, x = TRUE, model = TRUE))
  shown <- d[d$shown == 1, ]
  if (length(causes) == 1) {
    risks <- sapply(seq_len(nrow(shown)), function(row)
      1 - summary(survfit(causes[[1]], shown[row, ], se.fit = FALSE), times = horizon, extend = TRUE)$surv)
  } else {
    # Every cause in one model. It takes no time of 0, and moving all the times changes nothing.
    d$state <- factor(d$ending)
    d$person <- seq_len(nrow(d))
    every <- coxph(as.formula(paste("Surv(time + 1, state) ~", terms)), d, id = person, ties = "efron")
    curves <- survfit(every, shown)
    risks <- curves$pstate[max(which(curves$time <= horizon + 1)), , 2]
  }
  fit <- causes[[1]]
  everyone <- summary(survfit(Surv(time, factor(ending)) ~ 1, d), times = horizon)
  # Grambsch and Therneau's test, which cox.zph gave before version 3 of the package.
  trend <- function(one) {
    schoenfeld <- residuals(one, "schoenfeld")
    score <- crossprod(schoenfeld, scale(rank(as.numeric(rownames(schoenfeld)))))
    drop(t(score) %*% vcov(one) %*% score)
  }
  list(estimate = unname(unlist(lapply(causes, coef))),
       se = unname(unlist(lapply(causes, function(one) sqrt(diag(vcov(one)))))),
       c_index = concordance(fit)$concordance, c_se = sqrt(concordance(fit)$var),
       uno_c = concordance(fit, timewt = "n/G2", ymax = horizon)$concordance,
       incidence = everyone$pstate[1, 2], incidence_se = everyone$std.err[1, 2],
       trend = sum(sapply(causes, trend)), risks = risks)
}

optimism <- function(d) {
  set.seed(1)
  fit <- cph(Surv(time, ending) ~ size_20_to_50 + size_over_50 + grade_3 + nodes + age + meno + pgr + er + hormon, d,
             x = TRUE, y = TRUE)
  v <- rms::validate(fit, B = 2000)
  list(c_index = v["Dxy", "optimism"] / 2, slope = v["Slope", "optimism"])
}

basic <- "size_20_to_50 + size_over_50 + rcspline.eval(nodes, c(0, 1, 9), inclx = TRUE) + grade_3"
write_json(list(
  versions = list(R = as.character(getRversion()), survival = as.character(packageVersion("survival"))),
  rotterdam = figures(rows("rotterdam"), basic, 1826),
  optimism = optimism(subset(rows("rotterdam"), seq_along(time) %% 10 == 0)),
  strata = figures(rows("strata"), paste(basic, "+ age + strata(meno)"), 1826),
  stroke = figures(rows("stroke", c("RCONSC", "SEX", "RDEF2", "RDEF3", "RDEF5", "STYPE")),
                   "rcspline.eval(AGE, c(50, 69, 77, 88), inclx = TRUE) + RCONSC + SEX + RSBP + RDELAY + RATRIAL +
                    RVISINF + RDEF2 + RDEF3 + RDEF5 + STYPE", 180),
  bladder = figures(rows("bladder", c("PRIORREC", "NOTUM", "GLOCAL")),
                    "CHEMO + AGE + SEX + PRIORREC + NOTUM + TUM3CM + TLOCC + GLOCAL", 1095)
), arguments[2], digits = I(6), auto_unbox = TRUE, pretty = TRUE)
