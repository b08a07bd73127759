# The figures of r.json, from the pooled rows that write.py exports. It holds no patient's value.
suppressPackageStartupMessages({library(rms); library(mice); library(jsonlite)})
arguments <- commandArgs(trailingOnly = TRUE)
rows <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")))
set.seed(1)

as_stroke <- function(d) {
  d$consciousness <- factor(d$consciousness, 0:2, c("alert", "drowsy", "unconscious"))
  d$sex <- factor(d$sex, 0:1, c("female", "male"))
  d$syndrome <- factor(d$syndrome, c(2, 0, 1, 3, 4), c("lacunar", "partial anterior", "total anterior", "posterior", "other"))
  d$leg_deficit <- factor(d$leg_deficit, 0:2, c("no", "yes", "not assessable"))
  d
}
with_means <- function(d) as.data.frame(lapply(d, function(x) ifelse(is.na(x), mean(x, na.rm = TRUE), x)))
model <- y ~ rcs(age, c(50, 69, 77, 88)) * consciousness + rcs(systolic_pressure, c(120, 150, 170, 210)) +
  log(delay + 1) + sex + syndrome + atrial_fibrillation + visible_infarct + recent_aspirin + leg_deficit
corrected <- function(fit, samples) {
  v <- rms::validate(fit, B = samples)
  list(auc = 0.5 + v["Dxy", "index.corrected"] / 2, calibration_slope = v["Slope", "index.corrected"],
       brier = v["B", "index.corrected"], samples = v["Dxy", "n"])
}

stroke <- rows("stroke")
fit <- lrm(model, as_stroke(with_means(stroke)), x = TRUE, y = TRUE, eps = 1e-10, maxit = 30)
tests <- anova(fit)
large <- as_stroke(with_means(stroke[stroke$large == 1, ]))
small_fit <- lrm(y ~ rcs(age, c(50, 69, 77, 88)) + consciousness + rcs(systolic_pressure, c(120, 150, 170, 210)) +
  log(delay + 1) + sex + atrial_fibrillation + visible_infarct + recent_aspirin, large, x = TRUE, y = TRUE)

imputed <- function(d, categories = NULL, flags = NULL, numbers = "pmm") {
  d$large <- NULL
  for (name in c(categories, flags)) d[[name]] <- factor(d[[name]])
  chains <- mice(d, m = 100, maxit = 10, defaultMethod = c(numbers, "logreg", "polyreg", "polr"), printFlag = FALSE)
  pooled <- pool(lapply(complete(chains, "all"), function(one) glm(y ~ ., binomial, one)))$pooled
  list(term = as.character(pooled$term), estimate = pooled$estimate, se = sqrt(pooled$t), fmi = pooled$fmi,
       error = sqrt(pooled$b / pooled$m))
}

write_json(list(
  versions = list(R = as.character(getRversion()), rms = as.character(packageVersion("rms")),
                  mice = as.character(packageVersion("mice"))),
  lrm = list(term = names(coef(fit)), estimate = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))),
             risks = unname(predict(fit, as_stroke(rows("made_up")), type = "fitted")),
             tests = list(of = rownames(tests), chi_square = unname(tests[, "Chi-Square"]), df = unname(tests[, "d.f."]))),
  validate = list(whole = corrected(fit, 400), large = corrected(small_fit, 2000)),
  # With its default for numbers, and with normal regression, to show how far its own methods differ.
  mice = sapply(c("pmm", "norm"), simplify = FALSE, function(numbers) list(
    heart = imputed(rows("heart"), c("cp", "restecg", "slope", "thal"), c("sex", "fbs", "exang"), numbers),
    icu = imputed(rows("icu"), NULL, "Male", numbers)))
), arguments[2], digits = 12, auto_unbox = TRUE, pretty = TRUE)
