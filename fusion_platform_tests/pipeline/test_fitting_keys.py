"""What a change of the code or of a library makes stale. The changes are made to a copy of the source."""

import re
import shutil
import sys
from inspect import CO_OPTIMIZED

import pytest

from fusion_platform.core import fitting_code, keys
from fusion_platform.study.loading import load_study
from fusion_platform.workflows import freshness
from fusion_platform_tests.support.running import results_of
from fusion_platform_tests.support.served import STUDY, published, write_cohort
from fusion_platform_tests.support.small_study import registered, write_study

pytestmark = pytest.mark.slow

LEARNERS = STUDY.replace('path = "rna"', 'path = "rna"\ncompare = ["cnn"]')
EVERYTHING = {"rna normaliser", "rna", "rna:signature", "rna:cnn", "slide", "clinical", "rules"}


def forget_code():
    for function in (keys.code_key, fitting_code._read, fitting_code._source, fitting_code._fitting_key):
        function.cache_clear()


@pytest.fixture
def edit(tmp_path, monkeypatch):
    copy = shutil.copytree(keys.PACKAGE, tmp_path / "fusion_platform", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(keys, "PACKAGE", copy)
    monkeypatch.setattr(fitting_code, "PACKAGE", copy)

    def edit(pattern, change):
        for path in list(copy.glob(pattern)) or pytest.fail(f"there is no {pattern}"):
            path.write_text(change(path.read_text()))
        forget_code()

    yield edit
    forget_code()


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"), study=LEARNERS)


def fitted_paths(study):
    results = results_of(study)
    run, final = results.run, results.run.splits[-1]
    found = {"rna normaliser": run.trainers["rna"].normalizer(run.fold("rna", final)).path}
    for name, trainer in run.trainers.items():
        for variant in trainer.variants():
            found[f"{name}:{variant}".rstrip(":")] = trainer.model(run.fold(name, final), variant).path
    return found | {"rules": results.fusing.fitted(final).path}


@pytest.fixture(scope="module")
def refitted(study):
    """Names what would be fitted again, since the source was as it is installed."""
    before = fitted_paths(study)
    assert set(before) == EVERYTHING
    return lambda: {name for name, path in fitted_paths(study).items() if path != before[name]}


def test_comments_docstrings_and_layout_refit_nothing(refitted, edit):
    edit(
        "**/*.py", lambda text: "# A comment.\n\n" + re.sub(r'"""(?=[A-Z])', '"""Reworded. ', text) + '\n"""More."""\n'
    )
    assert refitted() == set()


def test_code_that_fits_nothing_refits_nothing(refitted, edit):
    for place in ("cli", "defs", "report", "registry", "workflows", "execution", "api", "heatmaps", "sources/gdc"):
        edit(f"{place}/**/*.py", lambda text: text + "\nCHANGED = 1\n")
    for name in ("__init__.py", "outcomes/*/report.py", "**/plots.py", "pipeline/results/*.py"):
        edit(name, lambda text: text + "\nCHANGED = 1\n")
    edit("learners/tabular/methods.py", lambda text: text.replace("svm=", 'another="svm:Svm", svm='))
    assert refitted() == set()


@pytest.mark.parametrize(
    ("module", "expected"),
    [
        ("learners/tabular/cnn_torch.py", {"rna:cnn", "rules"}),
        ("learners/bags/votes.py", {"slide", "rules"}),
        ("modalities/clinical/levels.py", {"clinical", "rules"}),
        ("fusion/rule.py", {"rules"}),
        ("learners/bags/attention.py", set()),
    ],
)
def test_a_change_of_code_refits_what_that_code_fits(refitted, edit, module, expected):
    edit(module, lambda text: text + "\nCHANGED = 1\n")
    assert refitted() == expected


@pytest.mark.parametrize(
    ("library", "expected"),
    [("scikit_learn", EVERYTHING), ("numpy", EVERYTHING), ("scipy", EVERYTHING), ("torch", {"rna:cnn", "rules"})],
)
def test_a_new_library_refits_what_it_fits(study, refitted, edit, tmp_path, monkeypatch, library, expected):
    before = freshness.fingerprint(load_study(study).study)
    (installed := tmp_path / "site" / f"{library}-99.dist-info").mkdir(parents=True)
    (installed / "METADATA").write_text(f"Name: {library}\nVersion: 99\n")
    monkeypatch.syspath_prepend(installed.parent)
    forget_code()
    assert refitted() == expected
    assert freshness.fingerprint(load_study(study).study) != before


def test_finding_a_study_unchanged_parses_no_source(study):
    forget_code()
    freshness.fingerprint(load_study(study).study)
    assert fitting_code._read.cache_info().misses == 0


@pytest.mark.parametrize("name", ["rna", "slide", "clinical"])
def test_all_of_the_science_that_a_fit_runs_is_in_its_key(study, home, name):
    run, ran = results_of(study).run, set()
    step = run.trainers[name].model(run.fold(name, run.splits[-1]))
    sys.setprofile(lambda frame, *_: frame.f_code.co_flags & CO_OPTIMIZED and ran.add(frame.f_globals.get("__name__")))
    try:
        step.run()
    finally:
        sys.setprofile(None)
    science = {module for module in ran if re.match(r"fusion_platform\.(?!core|store|study|execution)", str(module))}
    assert any(".learners." in module for module in science)
    trainer = run.trainers[name]
    names = re.findall(r"[\w-]+", keys.as_json(trainer.settings("")))
    assert science <= fitting_code.code_behind([type(trainer), type(trainer.modality), trainer.outcome], names)[0]


def test_a_new_version_number_and_template_rewrite_the_report_and_register_no_model(home, tmp_path, edit, monkeypatch):
    study = write_study(tmp_path / "data", slides=False)
    published(study)
    fitted = set(home.glob("store/objects/*/*"))
    edit("report/report.html", lambda text: text + "<!-- changed -->")
    published(study)
    assert len(list(home.glob("reports/small/*/report.html"))) == 2

    edit("__init__.py", lambda text: text.replace('__version__ = "', '__version__ = "9'))
    for name, module in list(sys.modules.items()):
        if name.startswith("fusion_platform.") and hasattr(module, "__version__"):
            monkeypatch.setattr(module, "__version__", "90.1.0")
    published(study)
    assert sum("fusion_platform 90.1.0" in page.read_text() for page in home.glob("reports/*/*/report.html")) == 1
    assert registered() == (1, 1)
    assert set(home.glob("store/objects/*/*")) == fitted
