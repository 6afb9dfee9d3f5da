"""Draws synthetic H&E tissue. It shows the platform at work and says nothing about real disease."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

PATCH = 512
GLASS, STROMA, NUCLEUS = (243, 242, 244), (222, 150, 190), (88, 48, 132)
# Per patch: the number and radius of open spaces, the nuclei that line each, and the number and radius of the others.
PATTERNS = {"LUAD": (7, 42, 22, 170, 6), "LUSC": (1, 20, 0, 420, 8), "normal": (16, 36, 3, 70, 4)}


def draw_slide(shares: dict[str, float], random: np.random.Generator, columns: int = 3, rows: int = 2) -> np.ndarray:
    """Height x width x 3 bytes: patches of tissue, each of a class drawn by `shares`, with glass to their right."""
    slide = Image.new("RGB", ((columns + 1) * PATCH, rows * PATCH), GLASS)
    stain = random.normal(0, 6, 3)
    for index, name in enumerate(random.choice(list(shares), columns * rows, p=list(shares.values()))):
        slide.paste(_draw_patch(name, stain, random), (index % columns * PATCH, index // columns * PATCH))
    return np.asarray(slide)


def _draw_patch(name: str, stain: np.ndarray, random: np.random.Generator) -> Image.Image:
    spaces, space_radius, lining, nuclei, nucleus_radius = PATTERNS[name]
    grain = STROMA + stain + random.normal(0, 9, (PATCH // 8, PATCH // 8, 1))
    patch = Image.fromarray(grain.clip(0, 255).astype(np.uint8)).resize((PATCH, PATCH), Image.Resampling.BILINEAR)
    pen = ImageDraw.Draw(patch)

    def blob(centre: np.ndarray, radius: float, colour: tuple[int, int, int]) -> None:
        half = radius * random.uniform(0.75, 1.25, 2)
        pen.ellipse([*(centre - half), *(centre + half)], fill=colour)

    for centre in random.uniform(0, PATCH, (random.poisson(nuclei), 2)):
        blob(centre, nucleus_radius, NUCLEUS)
    for centre in random.uniform(0, PATCH, (random.poisson(spaces), 2)):
        blob(centre, space_radius, GLASS)
        for angle in random.uniform(0, 2 * np.pi, lining):
            blob(centre + 1.2 * space_radius * np.array([np.cos(angle), np.sin(angle)]), nucleus_radius, NUCLEUS)
    return patch.filter(ImageFilter.BoxBlur(1))
