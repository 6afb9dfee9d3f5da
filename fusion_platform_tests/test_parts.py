import importlib
import sys

import pytest

from fusion_platform import learners
from fusion_platform.core import persistence
from fusion_platform.core.part import Part, clone

NESTED = "fusion_platform.learners.outer.inner.deep"


@pytest.fixture
def subpackage(tmp_path, monkeypatch):
    """Two levels below `learners`, a module that defines the part `Deep`."""
    inner = tmp_path / "outer" / "inner"
    inner.mkdir(parents=True)
    for folder in (inner, inner.parent):
        (folder / "__init__.py").touch()
    (inner / "deep.py").write_text("from fusion_platform.core.part import Part\nclass Deep(Part): ...")
    (inner / "a_torch.py").write_text("raise ImportError")
    monkeypatch.setattr(learners, "__path__", [*learners.__path__, str(tmp_path)])
    yield importlib.import_module(NESTED)
    Part.by_name.pop("Deep", None)
    for name in [name for name in sys.modules if NESTED.startswith(name) and "outer" in name]:
        del sys.modules[name]


def test_a_part_in_a_subpackage_is_found(subpackage, tmp_path):
    persistence.save(subpackage.Deep(), tmp_path / "part.skops")
    del Part.by_name["Deep"], sys.modules[NESTED]
    assert type(persistence.load(tmp_path / "part.skops")).__module__ == NESTED


def test_two_parts_cannot_share_a_name(subpackage):
    with pytest.raises(TypeError, match=f"has the name of {NESTED}.Deep"):

        class Deep(Part): ...

    assert Part.by_name["Deep"] is subpackage.Deep


def test_a_module_can_be_loaded_again(subpackage):
    first = subpackage.Deep
    assert importlib.reload(subpackage).Deep is Part.by_name["Deep"] is not first


def test_all_our_parts_can_be_imported_together():
    """A clash shows only once both modules are imported, which a run need not do."""
    for module in persistence.part_modules():
        importlib.import_module(module)
    assert {"Logistic", "FusedModel", "FineTunedModel", "Tmm", "Familiarity"} <= set(Part.by_name)


def test_a_clone_has_the_settings_and_nothing_learned():
    from fusion_platform.learners.tabular.reduction import Pca, Reduced
    from fusion_platform.learners.tabular.simple import Knn

    part = Reduced(Pca(components=3), Knn())
    part.learned_ = part.learner.learned_ = 1
    copy = clone(part)
    assert repr(copy) == repr(part) and "components=3" in repr(copy)
    assert not hasattr(copy, "learned_") and not hasattr(copy.learner, "learned_")
    assert copy.reduction.set_params(components=2).components == 2 and part.reduction.components == 3
    with pytest.raises(TypeError, match="no setting 'size'"):
        copy.set_params(size=2)
