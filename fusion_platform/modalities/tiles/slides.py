"""Whole-slide images, which are tiled and encoded here."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np
import polars as pl
from PIL import Image

from fusion_platform.core.errors import FusionError, Unavailable
from fusion_platform.core.grouping import lists_by_key
from fusion_platform.core.items import Exclusion
from fusion_platform.core.keys import key_of
from fusion_platform.core.progress import console
from fusion_platform.execution import Lost, guarded, in_threads, largest_first, watched, worker_count
from fusion_platform.heatmaps.heatmap import Layout
from fusion_platform.modalities.base import Modality
from fusion_platform.modalities.data import FeatureSet, Fold, Samples, item_of
from fusion_platform.modalities.model import ModalityModel
from fusion_platform.modalities.tiles import stored_slides
from fusion_platform.modalities.tiles.details import TileDetails, slide_id
from fusion_platform.modalities.tiles.modality import BagModality, scan_slides
from fusion_platform.modalities.tiles.model import BagModel
from fusion_platform.modalities.tiles.slide_model import SlideModel, embed_watched
from fusion_platform.modalities.tiles.stored_slides import SetAside, StoredSlide
from fusion_platform.modalities.tiles.training import BagTrainer
from fusion_platform.slides.encoder_preparation import prepare_encoder
from fusion_platform.slides.encoders import Encoder, EncoderRequest
from fusion_platform.slides.errors import RefusedByOpenSlide, UnusableSlide
from fusion_platform.slides.formats import SLIDE_SUFFIXES, slides_among
from fusion_platform.slides.named_encoders import scale_warning, shrinking_warning
from fusion_platform.slides.recipe import READING_VERSION, VERSION, Recipe
from fusion_platform.slides.runners import may_use_gpu
from fusion_platform.sources.source_files import SourceFile, fetched_ahead
from fusion_platform.store.digests import digests
from fusion_platform.store.objects import Store
from fusion_platform.study.kinds.tiles import SlidesSpec

if TYPE_CHECKING:
    from fusion_platform.slides.embedding import Embedding

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class _Task:
    file: SourceFile
    size: int
    mpp: float | None
    """Stated for this slide by name."""
    key: str
    fallback_key: str
    """Its key if it turns out to need the scale that the study gives all such slides."""


class SlideTrainer(BagTrainer):
    def fit(self, fold: Fold, variant: str) -> SlideModel:
        return SlideModel.of(self.fit_learner(fold), self.modality.recipe, self.modality.encoder)


class Slides(BagModality):
    trainer_type: ClassVar[Any] = SlideTrainer
    streams = True
    suffixes = SLIDE_SUFFIXES
    spec: SlidesSpec

    def __init__(self, name: str, spec: SlidesSpec, store: Store, seed: int) -> None:
        super().__init__(name, spec, store, seed)
        self.max_set_aside = spec.max_set_aside

    @property
    def recipe(self) -> Recipe:
        return Recipe(**{field.name: getattr(self.spec, field.name) for field in fields(Recipe)})

    @property
    def default_mpp(self) -> float | None:
        return None if isinstance(self.spec.scales, dict) else self.spec.scales

    @cached_property
    def encoder(self) -> Encoder:
        return prepare_encoder(EncoderRequest(**dict(self.spec.encoder)), self.spec.tile_size)

    def unfinished(self, files: list[SourceFile]) -> list[SourceFile]:
        return [task.file for task in self._tasks(files) if not self._stored(task)]

    def preview(self, files: list[SourceFile]) -> FeatureSet:
        """What `extract` would use, as far as the headers of the local slides tell."""
        from fusion_platform.slides.grid import lay_grid
        from fusion_platform.slides.reader import open_slide

        def fault_of(file: SourceFile) -> str | None:
            try:
                if not file.remote:
                    with open_slide(file.path, fast=False) as slide:
                        lay_grid(slide, self.recipe, self._scale_by_name(file), self.default_mpp)
            except UnusableSlide as fault:
                return str(fault)
            return None

        self._warn_of_scales(files)
        slides = list(_parts(files))
        faults = dict(zip(slides, in_threads(fault_of, slides, f"Opening {self.name}"), strict=True))
        left_out = [Exclusion(self.name, file.name, fault) for file, fault in faults.items() if fault]
        return FeatureSet("", [item_of(file) for file in slides if not faults[file]], 0, [], left_out, None)

    def read_shared(self, files: list[SourceFile], others: Sequence[tuple[Modality, list[SourceFile]]]) -> None:
        """Encode in one decoding the slides that other encoders need too. Any that fail are left to `extract`."""
        alike = {self: files} | {other: theirs for other, theirs in others if isinstance(other, Slides)}
        wanted: dict[tuple[Path, str | None], list[tuple[Slides, _Task]]] = defaultdict(list)
        for modality, theirs in alike.items() if len(alike) > 1 else ():
            for task in modality._tasks(theirs):
                if not modality._stored(task):
                    wanted[task.file.path, task.file.md5].append((modality, task))
        sizes = {tuple(users): users[0][1].size for users in wanted.values() if users[1:] and users[0][0] is self}
        if sharing := list(dict.fromkeys(modality for users in sizes for modality, _ in users)):
            for modality in sharing:
                modality._warn_of_scales(alike[modality])
                modality.before_reading(alike[modality])
            with fetched_ahead(users[0][1].file for users in largest_first(sizes)):
                _encode_apart(_embed_for_all, sizes, sharing)

    def extract(self, files: list[SourceFile]) -> FeatureSet:
        self.before_reading(files)
        return self._features_of(self._tasks(files), files)

    def _features_of(self, tasks: list[_Task], files: list[SourceFile]) -> FeatureSet:
        stored = {task: self._stored(task) for task in tasks}
        if todo := [task for task in tasks if not stored[task]]:
            self._warn_of_scales(files)
            stored |= self._embed_all(todo)
        slides = {task.file.name: slide for task, slide in stored.items() if isinstance(slide, StoredSlide)}
        faults = {task: fault for task, fault in stored.items() if isinstance(fault, SetAside)}
        records = [stored_slides.record_path(self.store, key) for task in faults for key in self._keys(task)]
        return FeatureSet(
            key=key_of({name: [slide.bag.stem, slide.facts["precision"]] for name, slide in slides.items()}),
            items=[item_of(slide.file) for slide in slides.values()],
            dimensions=self.encoder.dimensions,
            outputs=[path for slide in slides.values() for path in slide.outputs()] + [*filter(Path.exists, records)],
            left_out=[Exclusion(self.name, task.file.name, fault.reason) for task, fault in faults.items()],
            details=TileDetails({name: slide.bag for name, slide in slides.items()}, slides=slides),
        )

    def before_reading(self, files: list[SourceFile]) -> None:
        """For subclasses whose `while_on_disk` depends on the whole cohort."""

    def while_on_disk(self, file: SourceFile, path: Path, slide: StoredSlide, coords: np.ndarray) -> None:
        """For subclasses that need a newly encoded slide's pixels, before a streamed one is deleted."""

    def tile_index(self, features: FeatureSet[TileDetails]) -> pl.LazyFrame:
        return scan_slides({name: slide.index for name, slide in features.details.slides.items()})

    def layout(self, features: FeatureSet[TileDetails], name: str) -> Layout | None:
        slide, layout = features.details.slides[name], super().layout(features, name)
        assert layout is not None
        with Image.open(slide.thumbnail) as picture:
            thumbnail = np.asarray(picture)
        extent = slide.facts["width"], slide.facts["height"]
        origin = tuple(slide.facts.get("origin", layout.origin))
        return replace(layout, size=slide.facts["tile_extent"], thumbnail=thumbnail, extent=extent, origin=origin)

    def notes(self, features: FeatureSet[TileDetails]) -> list[dict[str, Any]]:
        """Slides and tiles by the scan's scale and the precision used."""
        facts = [slide.facts for slide in features.details.slides.values()]
        groups = lists_by_key(((round(one["scan_mpp"], 2), one["precision"]), one) for one in facts)
        rows = []
        for (mpp, precision), group in sorted(groups.items()):
            tiles = sum(one["tiles"] for one in group)
            rows.append({"scan um/px": mpp, "precision": precision, "slides": len(group), "tiles": tiles})
            if any(one.get("plane") for one in facts):
                rows[-1]["read in the sharpest focal plane"] = sum(bool(one.get("plane")) for one in group)
        return rows

    def values_for(self, model: ModalityModel, features: FeatureSet, files: list[SourceFile], samples: Samples) -> Any:
        """A model that learned under another `quality` is given the tiles that its own rule keeps."""
        if not isinstance(model, SlideModel) or model.recipe_settings["quality"] == self.spec.quality:
            return super().values_for(model, features, files, samples)
        spec = self.spec.model_copy(update={"quality": model.recipe_settings["quality"]})
        earlier, names = Slides(self.name, spec, self.store, self.seed), set(chain.from_iterable(samples.items))
        # What is stored under the digest alone was rounded in an older way, and is what such a model learned from.
        both = zip(earlier._tasks(files), earlier._tasks(files, self.encoder.digest), strict=True)
        needed = [old if earlier._stored(old) else task for task, old in both if task.file.name in names]
        # Nothing is downloaded for this, since the user agreed only to what the study needs.
        if not earlier.encodes_like(model, features) or any(t.file.remote and not earlier._stored(t) for t in needed):
            return super().values_for(model, features, files, samples)
        theirs = earlier._features_of(needed, files)
        if theirs.left_out:
            raise FusionError(f"{theirs.left_out[0].item}: {theirs.left_out[0].reason}")
        return type(self)(self.name, spec, self.store, self.seed).load(theirs, samples)

    def encodes_like(self, model: BagModel, features: FeatureSet[TileDetails]) -> bool:
        if not isinstance(model, SlideModel):
            return super().encodes_like(model, features)
        return (model.encoder_digest, model.recipe_settings) == (self.encoder.digest, asdict(self.recipe))

    def _tasks(self, files: list[SourceFile], encoder_key: str | None = None) -> list[_Task]:
        tasks, encoder_key = [], encoder_key or self.encoder.key(self.spec.precision)
        for file, parts in _parts(files).items():
            mpp, content = self._scale_by_name(file), [file.md5, *(digests(self.store, parts) if parts else [])]
            key = key_of("slides", VERSION, content, self.recipe, encoder_key, mpp)
            if not self._reads_as_it_always_has(file, key):
                key = key_of(key, READING_VERSION)
            size = file.size + sum(part.stat().st_size for part in parts)
            tasks.append(_Task(file, size, mpp, key, key_of(key, self.default_mpp)))
        return tasks

    def _reads_as_it_always_has(self, file: SourceFile, key: str) -> bool:
        """Whether features under `key` still hold. That spares fetching the GDC's slides again for a fix to others."""
        if Path(file.name).suffix.lower() not in (".svs", ".ndpi"):
            return False
        keys = key, key_of(key, self.default_mpp)
        return not any(stored_slides.may_be_misread(self.store, key) for key in keys)

    def _scale_by_name(self, file: SourceFile) -> float | None:
        scales = self.spec.scales if isinstance(self.spec.scales, dict) else {}
        exact = [scales[name] for name in _names(file) if name in scales]
        return next(iter(exact or [mpp for pattern, mpp in scales.items() if _matches(file, pattern)]), None)

    def _warn_of_scales(self, files: list[SourceFile]) -> None:
        warning = scale_warning(self.spec.encoder.name, self.recipe)
        if self.spec.encoder.weights and "tile_size" not in self.spec.model_fields_set:
            warning = shrinking_warning(self.encoder.input_size, self.recipe)
        if warning:
            console.print(warning)
        for pattern in self.spec.scales if isinstance(self.spec.scales, dict) else ():
            if not any(_matches(file, pattern) for file in files):
                console.print(f"Warning: modalities.{self.name}.scales names {pattern!r}, which matches no slide.")

    def _keys(self, task: _Task) -> list[str]:
        return [task.fallback_key, task.key] if self.default_mpp else [task.key]

    def _stored(self, task: _Task) -> StoredSlide | SetAside | None:
        found = next(filter(None, (stored_slides.find(self.store, key, task.file) for key in self._keys(task))), None)
        return None if isinstance(found, SetAside) and found.lacks_scale and self.default_mpp else found

    def _embed_all(self, tasks: list[_Task]) -> dict[_Task, StoredSlide | SetAside]:
        sizes = {task: task.size for task in tasks}
        with fetched_ahead(task.file for task in largest_first(sizes)):
            results = _encode_apart(self._embed, sizes, [self])
        # A crash is not stored, since the machine may be at fault.
        return {task: SetAside(done.reason) if isinstance(done, Lost) else done for task, done in results.items()}

    def _embed(self, task: _Task) -> StoredSlide | SetAside:
        try:
            with task.file.on_disk() as path:
                made = embed_watched(path, self.recipe, self.encoder, task.mpp, self.default_mpp)
                task.file.check_unchanged()
                if isinstance(made, RefusedByOpenSlide):
                    raise made
                if isinstance(made, UnusableSlide):
                    return stored_slides.set_aside(self.store, self._keys(task)[0], made)
                return self._save(task, path, made)
        except (Unavailable, RefusedByOpenSlide) as error:  # not stored, so the next run tries again
            return SetAside(str(error))

    def _save(self, task: _Task, path: Path, made: "Embedding") -> StoredSlide:
        key = task.fallback_key if made.facts["scale_stated"] and not task.mpp else task.key
        slide = stored_slides.save(self.store, key, task.file, made)
        if task.file.is_streamed:
            stored_slides.keep_overview(slide, path)
        self.while_on_disk(task.file, path, slide, made.coords)
        return slide


def _encode_apart(function: Callable[[T], R], sizes: dict[T, int], modalities: list[Slides]) -> dict[T, R | Lost]:
    """Call `function` for each slide in guarded processes, which each hold these modalities' encoders."""
    gpu = any(may_use_gpu(each.encoder, each.spec.precision) for each in modalities)
    memory = sum(each.encoder.memory() for each in modalities)
    return guarded(function, sizes, f"Encoding {', '.join(each.name for each in modalities)}", gpu=gpu, memory=memory)


def _embed_for_all(users: tuple[tuple[Slides, _Task], ...]) -> None:
    from fusion_platform.slides.embedding import Job, embed_together

    jobs, file = [Job(each.recipe, each.encoder, task.mpp, each.default_mpp) for each, task in users], users[0][1].file
    with suppress(Unavailable, UnusableSlide), file.on_disk() as path:
        with watched() as progress:
            embeddings = embed_together(path, jobs, worker_count(), progress=progress)
        file.check_unchanged()
        for (modality, task), made in zip(users, embeddings, strict=True):
            modality._save(task, path, made)


def _parts(files: list[SourceFile]) -> dict[SourceFile, list[Path]]:
    """The files that stand for a slide, each with the other files of that slide."""
    slides = slides_among([file.path for file in files if not file.remote])
    return {file: slides.get(file.path, []) for file in files if file.remote or file.path in slides}


def _names(file: SourceFile) -> list[str]:
    return [name for name in (file.name, Path(file.name).name, slide_id(file.name), file.source_id) if name]


def _matches(file: SourceFile, pattern: str) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for name in _names(file))
