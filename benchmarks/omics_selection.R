# The R side of omics_selection.py. Each stage reports the processor time of its calculations alone.
arguments <- commandArgs(TRUE)
setwd(arguments[2])
samples <- read.csv("samples.csv")
folds <- head(sort(unique(samples$fold)), as.integer(arguments[3]))
timed <- function(work) sum(system.time(work)[c("user.self", "sys.self")])

if (arguments[1] == "edgeR") {
  loadNamespace("edgeR")
  counts <- matrix(readBin("counts.bin", "double", file.size("counts.bin") / 8), ncol = nrow(samples))
  rownames(counts) <- seq_len(nrow(counts)) - 1
  seconds <- timed(passing <- lapply(folds, function(fold) {
    train <- counts[, samples$fold != fold]
    y <- factor(samples$y[samples$fold != fold])
    library <- edgeR::calcNormFactors(edgeR::DGEList(train[edgeR::filterByExpr(train, group = y), ]))
    values <- edgeR::cpm(library, log = TRUE)
    fit <- limma::eBayes(limma::contrasts.fit(limma::lmFit(values, model.matrix(~ 0 + y)), c(1, -1)))
    list(values = t(values[limma::decideTests(fit, p.value = 0.05, lfc = 2)[, 1] != 0, ]), y = y)
  }))
  saveRDS(passing, "passing.rds")
} else {
  loadNamespace("praznik")
  passing <- readRDS("passing.rds")
  seconds <- timed(genes <- sapply(passing, function(fold) {
    names(praznik::MRMR(as.data.frame(fold$values), fold$y, k = 10, threads = 1)$selection)
  }))
  write.table(t(genes), "signatures.txt", quote = FALSE, row.names = FALSE, col.names = FALSE)
}
cat(seconds, file = "seconds.txt")
