"""Synthetic studies on default settings: those that hold an artefact and no signal, and honest ones."""

import numpy as np
import pandas as pd
import xlsxwriter

GENES = 250
NO_SIGNAL, HONEST = {}, {}


class Design:
    """Writes one study's files, from one seed."""

    def __init__(self, folder, seed=0, folds=3):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.random = folder, np.random.default_rng(seed)
        self.top = f'cancer_type = "design"\nsynthetic = true\nseed = {seed}\nevaluation.folds = {folds}\n'
        self.label_keys, self.modalities = 'path = "labels.csv"\n', ""

    def study(self):
        (self.folder / "study.toml").write_text(f"{self.top}[labels]\n{self.label_keys}{self.modalities}")
        return self.folder / "study.toml"

    def labels(self, y, **columns):
        table = pd.DataFrame({"sample_id": ids(len(y)), **columns, "label": np.array(list("abc"))[y]})
        table.to_csv(self.folder / "labels.csv", index=False)

    def follow_up(self, count=160):
        """Labels by survival at five years. Returns the table, by sample."""
        death, last_seen = self.random.exponential(2000, count) + 1, self.random.uniform(900, 6000, count)
        table = pd.DataFrame({"os_days": np.minimum(death, last_seen).round(), "os_event": (death < last_seen) * 1})
        table.index = pd.Index(ids(count), name="sample_id")
        table.to_csv(self.folder / "labels.csv")
        self.label_keys += 'rule = "survival"\n'
        return table

    def modality(self, name, kind, table=None, settings="", path=None):
        if table is not None:
            table.to_csv(self.folder / f"{name}.csv", index_label="sample_id")
        self.modalities += f'[modalities.{name}]\nkind = "{kind}"\npath = "{path or name + ".csv"}"\n{settings}\n'

    def counts(self, effects, spread=0.5, depth=1.0):
        """Samples x genes. `effects` is added to the logarithm of the means."""
        means = np.exp(self.random.normal(4.5, 1.2, GENES) + self.random.normal(0, spread, effects.shape) + effects)
        counts = self.random.poisson(means * np.reshape(depth, (-1, 1)))
        return pd.DataFrame(counts, ids(len(counts))).add_prefix("GENE")

    def rna(self, effects, spread=0.5):
        self.modality("rna", "expression", self.counts(effects, spread))

    def shared_by(self, groups, size=0.5):
        """Samples x genes: a random profile for each group."""
        return self.random.normal(0, size, (groups.max() + 1, GENES))[groups]

    def clinical(self, y, effect=0.0, rows=slice(None)):
        age, weight = self.random.normal(58, 9, len(y)) + 9 * effect * y, self.random.normal(75, 12, len(y))
        self.modality("clinical", "clinical", pd.DataFrame({"age": age, "weight": weight}, ids(len(y))).round()[rows])

    def gaussian(self, count, features):
        values = self.random.normal(8, 1, (count, features)).round(3)
        return pd.DataFrame(values, ids(count)).add_prefix("GENE")


def ids(count):
    return [f"S{number:03}" for number in range(count)]


def signal(y, size=0.5):
    """Samples x genes: ten genes of its own for each class but the first."""
    return size * ((np.arange(GENES) // 10 + 1) == y[:, None])


def no_signal(design):
    return NO_SIGNAL.setdefault(design.__name__, design)


def honest(design):
    return HONEST.setdefault(design.__name__, design)


@no_signal
def plain_noise(d):
    d.labels(y := np.arange(100) % 2)
    d.rna(signal(y, 0))


@no_signal
def merged_patient_cells(d):
    patient = np.arange(96) // 3
    with xlsxwriter.Workbook(d.folder / "labels.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["sample_id", "label", "patient_id"])
        sheet.write_column(1, 0, ids(96))
        sheet.write_column(1, 1, np.array(["a", "b"])[patient % 2])
        for number in range(32):
            sheet.merge_range(3 * number + 1, 2, 3 * number + 3, 2, f"P{number}")
    d.label_keys = 'path = "labels.xlsx"\n'
    d.rna(d.shared_by(patient, 0.2))


@no_signal
def patients_under_another_heading(d):
    patient = d.random.permutation(96) // 3
    d.labels(patient % 2, **{"Donor #": [f"D{number}" for number in patient]})
    d.rna(d.shared_by(patient, 0.2))


@no_signal
def patients_not_named(d):
    patient = d.random.permutation(96) // 3
    d.labels(patient % 2)
    d.rna(d.shared_by(patient), 0.45)


@no_signal
def specimens_sequenced_twice(d):
    specimen = np.arange(90) // 2
    d.labels(specimen % 2, patient_id=[f"P{number}" for number in range(90)])
    d.rna(d.shared_by(specimen), 0)


@no_signal
def labels_in_the_matrix(d):
    d.follow_up().join(d.gaussian(160, 100)).to_csv(d.folder / "labels.csv")
    d.modality("rna", "expression", path="labels.csv")


@no_signal
def survival_time_as_a_feature(d):
    time = np.log2(d.follow_up()["os_days"]) + d.random.normal(0, 0.1, 160)
    d.modality("rna", "expression", d.gaussian(160, 30).assign(GENE7=time.abs()), 'units = "log2"')


@no_signal
def outcomes_in_a_clinical_table(d):
    dead = d.follow_up()["os_event"]
    columns = {"AgeYears": d.random.normal(60, 9, 160).round(), "vitalStatus": np.where(dead, "dead", "living")}
    d.modality("clinical", "clinical", pd.DataFrame(columns | {"hasRelapsed": dead * d.random.integers(2, size=160)}))


@no_signal
def depth_of_fractional_counts(d):
    d.labels(y := np.arange(80) % 2)
    counts = d.counts(signal(y, 0), 0.3, (1 + y) * d.random.uniform(0.85, 1.15, 80))
    d.modality("rna", "expression", (counts + d.random.uniform(0, 0.5, counts.shape)).round(2))


@no_signal
def depth_of_logged_counts(d):
    d.labels(y := np.arange(80) % 2)
    counts = d.counts(signal(y, 0), 0.3, (1 + y) * d.random.uniform(0.85, 1.15, 80))
    d.modality("rna", "expression", np.log2(counts + 1).round(3))


@no_signal
def having_a_modality(d):
    d.labels(y := np.arange(160) % 2)
    d.rna(signal(y, 0))
    d.clinical(y, rows=d.random.random(160) < np.where(y, 0.3, 0.9))


@no_signal
def sites_differ_in_class_share(d):
    site = np.arange(160) // 40
    d.labels(y := (np.arange(160) % 40 < 8 + 8 * site) * 1, site=np.array(list("WXYZ"))[site])
    d.rna(signal(y, 0))


@no_signal
def two_sites_nearly_the_label(d):
    y = np.arange(80) % 2
    site = np.where(np.arange(80) < 8, 1 - y, y)
    d.labels(y, site=np.array(["East", "West"])[site])
    d.rna(signal(site, 1))


@no_signal
def each_site_has_one_class(d):
    site = np.arange(96) // 16
    d.labels(site % 2, site=np.array(list("UVWXYZ"))[site])
    d.rna(d.shared_by(site, 0.2))


@no_signal
def batch_goes_with_the_label(d):
    batch = np.arange(120) // 30
    d.labels((d.random.random(120) < np.where(batch % 2, 0.8, 0.2)) * 1, batch=np.array(list("KLMN"))[batch])
    d.rna(d.shared_by(batch, 0.3))


@no_signal
def selection_on_noise(d):
    d.labels(np.arange(100) % 2)
    d.modality("rna", "expression", d.gaussian(100, 1500), 'selection = { method = "f-test", size = 10 }')


@honest
def a_few_genes(d):
    d.labels(y := np.arange(100) % 2)
    d.rna(signal(y))


@honest
def a_moderate_signal(d):
    d.labels(y := np.arange(200) % 2)
    d.rna(signal(y, 0.3))


@honest
def a_small_cohort(d):
    d.labels(y := np.arange(30) % 2)
    d.rna(signal(y, 1))


@honest
def a_rare_and_distinct_class(d):
    d.labels(y := np.where(np.arange(90) < 6, 2, np.arange(90) % 2))
    d.rna(signal(y, 0.6) + (y == 2)[:, None] * d.random.normal(0, 1, GENES))


@honest
def several_samples_of_each_patient(d):
    patient = np.arange(120) // 2
    d.labels(y := patient % 2, patient_id=[f"P{number}" for number in patient])
    d.rna(signal(y, 0.7) + d.shared_by(patient, 0.4), 0.3)


@honest
def sites_with_their_own_effects_and_shares(d):
    site = np.arange(160) // 40
    d.labels(y := (np.arange(160) % 40 < 8 + 8 * site) * 1, site=np.array(list("WXYZ"))[site])
    d.rna(signal(y) + d.shared_by(site, 0.15))


@honest
def a_modality_that_one_class_often_lacks(d):
    d.labels(y := np.arange(160) % 2)
    d.rna(signal(y))
    d.clinical(y, 0.8, d.random.random(160) < np.where(y, 0.4, 0.9))


@honest
def one_class_sequenced_deeper(d):
    d.labels(y := np.arange(100) % 2)
    d.modality("rna", "expression", d.counts(signal(y), depth=(1 + y) * d.random.uniform(0.85, 1.15, 100)))


@honest
def a_gene_that_separates_the_classes(d):
    """As XIST does the sexes."""
    d.labels(y := np.arange(60) % 2)
    d.modality("rna", "expression", d.gaussian(60, 100).assign(XIST=lambda table: table["GENE0"] - 4 + 6 * y))


@honest
def prognostic_genes(d):
    risk = -np.log(d.follow_up(200)["os_days"].to_numpy())
    d.rna(np.outer(risk - risk.mean(), np.arange(GENES) < 10) * 0.3)


@honest
def copy_number_with_repeated_profiles(d):
    d.labels(y := np.arange(160) % 2)
    arms = d.random.random((160, 8)) < np.where(np.arange(8) < 3, 0.05 + 0.5 * y[:, None], 0.08)
    d.modality("cnv", "expression", pd.DataFrame(2 + arms.repeat(10, axis=1), ids(160)).add_prefix("GENE"))
