"""A reporting checklist, with the numbering of TRIPOD+AI (Collins et al., BMJ 2024;385:e078378) and our own words."""

import polars as pl

from fusion_platform import __version__
from fusion_platform.evaluation.blocks import Block, Table
from fusion_platform.pipeline.results.cohort_checks import site_word
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.report import methods

# Each item's subject, and what only the author can add. None: the run says it all.
_ITEMS: dict[str, tuple[str, str | None]] = {
    "1": ("Title", "Say that a model is built or tested, for whom, and what it predicts."),
    "2": ("Abstract", "Write it; the guideline has a separate list for abstracts."),
    "3a": ("Clinical background", "Why is a model needed, and which ones exist?"),
    "3b": ("Intended use", "Who would use it, on whom, and at which step of care?"),
    "3c": ("Known inequalities", "Which groups fare worse with this disease or its care?"),
    "4": ("Aims", "State the question."),
    "5a": ("Where the data comes from", "Why these sources, and how typical are they?"),
    "5b": ("Dates", "When were patients enrolled, and until when followed?"),
    "6a": ("Setting", "What sort of centres, and where?"),
    "6b": ("Who was eligible", "Give the clinical criteria."),
    "6c": ("Treatment", "What did patients receive, and was that allowed for?"),
    "7": ("Preparing the data", "What was done before the files were made, and was it alike for all groups?"),
    "8a": ("What is predicted", "How and when was it established?"),
    "8b": ("Who judged the outcome", "If it takes judgement, who were the assessors?"),
    "8c": ("Blinding of the outcome", "Did the assessors know the predictors?"),
    "9a": ("Choice of predictors", "Why these, and were any picked beforehand?"),
    "9b": ("Measuring the predictors", "With which assays, when, and blind to the outcome?"),
    "9c": ("Who judged the predictors", "If they take judgement, who were the assessors?"),
    "10": ("Size of the study", "Why is that enough?"),
    "11": ("Missing data", None),
    "12a": ("Splitting the data", None),
    "12b": ("Transforming the predictors", None),
    "12c": ("Building and tuning the model", "Why this sort of model?"),
    "12d": ("Allowing for centres", None),
    "12e": ("Measures of performance", "Why these? Clinical usefulness was not assessed."),
    "12f": ("Changing the model after testing", "Was the study run again after you had seen its results?"),
    "12g": ("Computing the predictions", None),
    "13": ("Unequal groups", "Was the cohort itself sampled by outcome?"),
    "14": ("Fairness", "Which other groups matter?"),
    "15": ("What the model gives", "Why is any cut or group the right one for its use?"),
    "16": ("Training against test data", "How do their settings, criteria and assays differ?"),
    "17": ("Ethics", "Name the committee, and the consent or its waiver."),
    "18a": ("Funding", "Who paid, and what part did they take?"),
    "18b": ("Competing interests", "Declare them for every author."),
    "18c": ("Protocol", "Where is it, if there was one?"),
    "18d": ("Registration", "Give the number, if there is one."),
    "18e": ("Access to the data", "Where can others get it?"),
    "18f": ("Access to the code", "Where is your study file published?"),
    "19": ("Patients' and the public's part", "Did they help to design or report the study?"),
    "20a": ("Flow of patients", "Add those lost before the files were made."),
    "20b": ("Who the patients are", "Add their clinical characteristics."),
    "20c": ("Test cohorts beside the training one", None),
    "21": ("Numbers in each analysis", None),
    "22": ("The model itself", "Where can others get it, and on what terms?"),
    "23a": ("Performance", None),
    "23b": ("Differences between centres", None),
    "24": ("Results of any update", "Report any that you made."),
    "25": ("Interpretation", "Set the results beside your aims, other studies and fairness."),
    "26": ("Limitations", "What else limits it?"),
    "27a": ("Poor or absent input", "What should a user then do?"),
    "27b": ("What users need", "What must they do, and know?"),
    "27c": ("Next steps", "What would it take to use the model elsewhere?"),
}


def checklist(results: Results) -> list[Block]:
    known = _from_the_run(results)
    rows = pl.DataFrame(
        [(item, subject, known.get(item), left) for item, (subject, left) in _ITEMS.items()],
        dict.fromkeys(("Item", "Subject", "From this run", "For the author"), pl.String),
        orient="row",
    )
    caption = (
        f"The run answers {len(known)} of the {len(rows)} items, wholly or in part. The numbers are those of TRIPOD+AI "
        "(BMJ 2024;385:e078378). The wording is ours, so submit the journal's own form."
    )
    return [Table("tripod_ai", caption, rows, folded=True, on_paper=len(rows))]


def _from_the_run(results: Results) -> dict[str, str]:
    run, study, evaluation, outcome = results.run, results.run.study, results.evaluation, results.run.outcome
    samples, checks = run.cohort.internal, {check.name: check for check in results.checks}
    sites, externals = samples["site"].drop_nulls().n_unique(), [one.name for one in results.externals]
    by_site = (checks["site_drop"].value is not None or study.evaluation.folds == "site") and sites > 1
    groupings = [name for name in ("sex", "age") if name in evaluation.subgroups["grouping"]]
    sources = (
        f"{name}: {spec.path.name if spec.path else f'the GDC, {spec.gdc}'}" for name, spec in study.modalities.items()
    )
    having = ", ".join(f"{len(run.cohort.samples(name, samples['patient_id']))} have {name}" for name in run.trained)
    no_cohort = "There was no external cohort."
    known = {
        "1": study.title,
        "4": "A model was developed and tested on held-out patients"
        + f", and on {', '.join(externals)}" * bool(externals)
        + ".",
        "5a": "Synthetic data. " * study.synthetic + "; ".join(sources) + ".",
        "6a": sites and f"{sites} {site_word(run)}{'s' * (sites > 1)}.",
        "6b": "Every sample with a usable label and data in at least one modality.",
        "7": "Each file was read and checked without its label. See Audit, and Exclusions and quality.",
        "8a": f"Outcome: {outcome.name} ({', '.join(outcome.groups)})."
        if len(outcome.groups) > 1
        else f"Outcome: {outcome.name}.",
        "9a": "; ".join(f"{name}: {run.features(name).dimensions} features" for name in run.trained) + ".",
        "10": methods.cohort(results) + " See Learning curve." * bool(results.curve.splits),
        "11": f"Of {len(samples)} samples, {having}. Each was scored from the modalities that it had. Gaps in a table "
        "were filled from the training patients. Samples without a label were left out.",
        "12a": f"Performance was estimated by {methods.design(results)}.",
        "12b": "Normalisation, scaling and selection were fitted on each split's training patients only. See Methods.",
        "12c": " ".join(f"{name} was {t.in_words(run.features(name))}." for name, t in run.trained.items()),
        "12d": " ".join(
            [f"Whole {site_word(run)}s were {'' if by_site else 'not '}held out.", *methods.site_robust(results)]
        ),
        "12e": ", ".join(outcome.headings[m] for m in outcome.headline[1:])
        + ", and calibration, with bootstrap intervals.",
        "12f": externals
        and "External cohorts' labels changed nothing. See External cohorts for any refit or correction.",
        "12g": "By the same fitted objects and code that the registered model serves.",
        "13": f"Training sets were evened by {outcome.group_word}." if run.own_splits[0].evened else None,
        "14": f"Figures are given by {' and '.join(groupings)}; see Subgroups." if groupings else None,
        "15": outcome.card(results.decision(run.splits[-1])),
        "16": "See External cohorts for shared features and shift." if externals else no_cohort,
        "18f": f"fusion_platform {__version__}, under the MIT licence. The study file is under Provenance.",
        "20a": f"{len(run.exclusions)} samples, files or columns were left out. See Exclusions and quality.",
        "20b": f"Counts by {outcome.group_word} and modality are under Cohort.",
        "20c": "See External cohorts." if externals else no_cohort,
        "21": methods.cohort(results) + " Each table gives its own numbers.",
        "22": f"`fusion models export {study.cancer_type}` writes the registered model as one file.",
        "23a": len(evaluation.fused()) and f"{outcome.verdict(evaluation)} See Results, Calibration and Subgroups.",
        "23b": checks["site_drop"].finding
        if checks["site_drop"].value is not None
        else f"See Subgroups for each {site_word(run)}."
        if sites > 1
        else "Not assessed.",
        "26": " ".join(filter(None, [study.note, *(check.finding for check in results.checks if not check.passed)])),
        "27a": "The model answers from the modalities given, refuses input in other units, and flags input that is far "
        "from the training data.",
    }
    return {item: str(text) for item, text in known.items() if text}
