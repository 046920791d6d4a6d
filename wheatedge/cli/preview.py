"""`wheatedge preview`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from wheatedge.cli.arguments import Data, Overwrite, Split
from wheatedge.files import check_picture


def preview(
    data: Data,
    recipe: Annotated[str, Option(help="An augmentation recipe, or a TOML file.")] = "full",
    augment: Annotated[list[str] | None, Option(help="field=value, to change the recipe.")] = None,
    out: Annotated[Path, Option(help="The picture to write.")] = Path("preview.jpg"),
    split: Split = "train",
    size: Annotated[int, Option(max=2048, help="Each image's side.")] = 512,
    scale: Annotated[
        float | None, Option(help="Output pixels to a source pixel. [default: fit the image]")
    ] = None,
    count: Annotated[int, Option(min=1, max=100, help="Images on the sheet.")] = 16,
    seed: int = 0,
    overwrite: Overwrite = False,
) -> None:
    """Save a sheet of augmented images with their boxes."""
    check_picture(out, overwrite)

    from wheatedge.augment.recipe import resolve_recipe

    chosen = resolve_recipe(recipe, augment or ())
    from wheatedge.drawing import save_figure
    from wheatedge.loader.loader import Loader
    from wheatedge.loader.preview import draw_sheet

    options: dict[str, Any] = {"size": size, "scale": scale, "recipe": chosen, "seed": seed}
    loader = Loader(data, split, batch_size=4, device="cpu", cache="stream", **options)
    for note in loader.dataset.notes:
        typer.echo(note)
    save_figure(draw_sheet(loader, count), out)
    typer.echo(f"Wrote {out}")
