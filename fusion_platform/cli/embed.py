from collections import Counter
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.slides.formats import SLIDE_SUFFIXES, slide_stem, slides_among
from fusion_platform.slides.recipe import DEFAULT_ENCODER, Precision, Quality, Recipe, Stain, check_scale


def embed(
    slides: Annotated[list[Path], typer.Argument(help="Slides, or folders of them.")],
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder for <stem>.h5 and <stem>.masks.jpg.")],
    precision: Annotated[Precision, typer.Option(help="auto and int8 are checked against fp32.")] = Recipe.precision,
    mpp: Annotated[float | None, typer.Option(help="Microns per pixel of the slides that lack a scale.")] = None,
    encoder: Annotated[str, typer.Option(help="uni, virchow2, a timm model's name, and so on.")] = DEFAULT_ENCODER,
    weights: Annotated[Path | None, typer.Option(help="The encoder's weights, as a local file.")] = None,
    tile_size: Annotated[
        int | None, typer.Option(min=64, max=2048, help="A tile's side in pixels: 512, or a pathology encoder's own.")
    ] = None,
    input_size: Annotated[
        int | None, typer.Option(min=64, max=2048, help="Resize tiles to this, and not to the encoder's own size.")
    ] = None,
    tile_mpp: Annotated[float, typer.Option(help="The tiles' microns per pixel.")] = Recipe.mpp,
    quality: Annotated[Quality, typer.Option(help="The rule for keeping a tile.")] = Recipe.quality,
    remove_pen: Annotated[bool, typer.Option("--remove-pen/--keep-pen")] = Recipe.remove_pen,
    stain: Annotated[Stain | None, typer.Option(help="Normalise each slide's stains.")] = Recipe.stain,
    openslide: Annotated[bool, typer.Option("--openslide", help="Prefer OpenSlide to our own reader.")] = False,
) -> None:
    """Tile and encode slides into .h5 files.

    Each holds a slide's features and level-0 coordinates.
    """
    from fusion_platform.core.progress import console
    from fusion_platform.execution import Lost, guarded
    from fusion_platform.slides.encoder_preparation import prepare_encoder
    from fusion_platform.slides.encoders import EncoderRequest
    from fusion_platform.slides.named_encoders import own_tile_size, scale_warning, shrinking_warning
    from fusion_platform.slides.runners import may_use_gpu

    check_scale(mpp, "--mpp")
    check_scale(tile_mpp, "--tile-mpp")
    sizes = _sizes_of(slides)
    out.mkdir(parents=True, exist_ok=True)
    recipe = Recipe(tile_size or own_tile_size(encoder), tile_mpp, precision, quality, remove_pen, stain)
    if warning := scale_warning(encoder, recipe):
        console.print(warning)
    prepared = prepare_encoder(EncoderRequest(encoder, weights, input_size), recipe.tile_size)
    if weights and not tile_size and (warning := shrinking_warning(prepared.input_size, recipe)):
        console.print(warning)
    settings = {"recipe": recipe, "encoder": prepared, "default_mpp": mpp, "fast_reader": not openslide}
    work = partial(_embed_one, out.absolute(), settings, len(sizes) == 1)
    results = guarded(work, sizes, "Encoding slides", gpu=may_use_gpu(prepared, precision), memory=prepared.memory())

    for path in sizes:
        result = results[path]
        if isinstance(result, dict):
            how = f"{result['tile_mpp']:.4g} um/px, {result['precision']}, {result['reader']} reader"
            plane = f", focal plane {result['plane']} (the sharpest)" if result["plane"] else ""
            print(f"{out / slide_stem(path.name)}.h5: {result['tiles']} tiles at {how}{plane}")
        else:
            console.print(f"{path.name}: set aside: {result.reason if isinstance(result, Lost) else result}.")
    if failed := sum(not isinstance(result, dict) for result in results.values()):
        raise FusionError(f"{failed} of {len(results)} slides could not be encoded.")


def _embed_one(out: Path, settings: dict[str, Any], with_bar: bool, path: Path) -> dict[str, Any] | str:
    """Encode one slide and write its files. Returns the embedding's facts, or the reason why the slide is unusable."""
    from fusion_platform.core.progress import meter
    from fusion_platform.execution import watched, worker_count
    from fusion_platform.slides.embedding import embed_slide
    from fusion_platform.slides.errors import UnusableSlide
    from fusion_platform.slides.feature_files import write_features

    with watched() as is_alive, meter(path.name) if with_bar else nullcontext(lambda *_: None) as bar:

        def progress(done: int, total: int) -> None:
            is_alive()
            bar(done, total)

        try:
            embedding = embed_slide(path, threads=worker_count(), progress=progress, **settings)
        except (UnusableSlide, PermissionError) as fault:
            return str(fault)
    write_features(out, slide_stem(path.name), embedding)
    return embedding.facts


def _sizes_of(arguments: list[Path]) -> dict[Path, int]:
    """Each slide that the arguments name, with the bytes that it takes."""
    from fusion_platform.core.progress import console
    from fusion_platform.sources.listing import sort_out, walk

    paths = []
    for argument in arguments:
        if not argument.exists():
            raise FusionError(f"{argument} does not exist.")
        found = [argument]
        if argument.is_dir():
            found, unread = sort_out(argument, walk(argument), SLIDE_SUFFIXES)
            for name, reason in unread.items():
                console.print(f"{name}: passed over: {reason}.")
        if not found:
            raise FusionError(f"No file in {argument} ends in {', '.join(SLIDE_SUFFIXES)}.")
        paths += [path.absolute() for path in found]
    slides = slides_among(list(dict.fromkeys(paths)))
    stems = Counter(slide_stem(path.name).casefold() for path in slides)
    if clashing := [str(path) for path in slides if stems[slide_stem(path.name).casefold()] > 1]:
        raise FusionError(f"These slides would be written to the same .h5 file: {some_of(clashing)}. Rename one.")
    return {path: sum(part.stat().st_size for part in (path, *parts)) for path, parts in slides.items()}
