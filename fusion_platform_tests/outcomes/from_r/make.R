# Writes synthetic patients, and what R's `survival` makes of them. Run it in this folder: Rscript make.R
library(survival)
set.seed(1)
n <- 150
stage <- sample(c("I", "II", "III"), n, TRUE)
age <- round(rnorm(n, 62, 9))
risk <- round(rnorm(n, 0, 0.7) + 0.3 * (stage == "III"), 1)
death <- rexp(n, exp(0.8 * risk + 0.02 * (age - 62) + 0.4 * (stage != "I")) / 50)
seen <- runif(n, 3, 90)
# Whole months and rounded risks, so that there are ties of every kind, and events at time 0.
d <- data.frame(time = floor(pmin(death, seen)), event = +(death <= seen), risk, stage, age, fold = 1:n %% 3)
d$weight <- sample(0:3, n, TRUE)
d$group <- cut(risk, c(-Inf, -0.25, 0.35, Inf), c("low risk", "medium risk", "high risk"))
d$martingale <- residuals(coxph(Surv(time, event) ~ 1, d, ties = "breslow"))
write.csv(d, "patients.csv", row.names = FALSE, quote = FALSE)

y <- Surv(d$time, d$event)
curve <- summary(survfit(y ~ 1, conf.type = "log-log"), times = 36)
ratio <- function(fit) summary(fit)$conf.int[1, c(1, 3, 4)]
d$z <- risk / sqrt(mean((risk - mean(risk))^2))
ends <- subset(d, group != "medium risk")

# The predictions under test: an exponential curve for each risk.
predicted <- function(t) exp(-t * exp(risk) / 40)
# rttright gives each patient's inverse-probability weight at a time.
weights_at <- function(t) n * as.vector(rttright(y ~ 1, times = t))
brier <- function(t) sum(weights_at(t) * ((d$time > t) - predicted(t))^2) / n
auc <- function(t) {
  w <- weights_at(t)
  concordance(+(d$time <= t) ~ risk, weights = w, subset = w > 0)$concordance
}
grid <- sort(c(seq(0, 36.5, length.out = 21), 12.5))
briers <- sapply(grid + 1e-9, brier)
baseline <- survfit(coxph(y ~ risk, init = 0.75, iter.max = 0, ties = "breslow"), data.frame(risk = 1), ctype = 1)

figures <- c(
  harrell = concordance(y ~ risk, reverse = TRUE)$concordance,
  harrell_within_folds = concordance(Surv(time, event) ~ risk + strata(fold), d, reverse = TRUE)$concordance,
  harrell_of_a_draw = concordance(Surv(time, event) ~ risk, d[rep(1:n, d$weight), ], reverse = TRUE)$concordance,
  uno = concordance(y ~ risk, reverse = TRUE, timewt = "n/G2", ymax = 36.5)$concordance,
  auc_12 = auc(12.5), auc_36 = auc(36.5), brier_36 = brier(36.5),
  integrated_brier = sum(diff(grid) * (head(briers, -1) + tail(briers, -1)) / 2) / 36.5,
  slope = unname(coef(coxph(Surv(time, event) ~ risk + strata(fold), d, ties = "breslow"))),
  survival_36 = curve$surv, survival_36_low = curve$lower, survival_36_high = curve$upper,
  breslow_survival_36 = summary(baseline, times = 36)$surv,
  log_rank = survdiff(Surv(time, event) ~ group, d)$chisq,
  setNames(ratio(coxph(Surv(time, event) ~ z + stage + age + strata(fold), d)), paste0("adjusted", c("", "_low", "_high"))),
  high_against_low = unname(ratio(coxph(Surv(time, event) ~ I(group == "high risk") + strata(fold), ends))[1])
)
write.csv(data.frame(name = names(figures), value = figures), "figures.csv", row.names = FALSE, quote = FALSE)
