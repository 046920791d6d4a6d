"""`wheatedge cache`."""

import time
from typing import Annotated

import typer


def cache(clear: Annotated[bool, typer.Option("--clear", help="Delete them.")] = False) -> None:
    """List the decoded images that the loader keeps on disk between runs."""
    from wheatedge.loader import disk

    files = disk.stored()
    for path, status in files.items():
        used = time.strftime("%Y-%m-%d %H:%M", time.localtime(status.st_mtime))
        typer.echo(f"{status.st_size / 1e9:6.2f} GB  last used {used}  {path.name}")
        if clear:
            path.unlink(missing_ok=True)
    total = f"{sum(status.st_size for status in files.values()) / 1e9:.2f} GB"
    summary = f"Deleted {total}" if clear else f"{total} of at most {disk.limit() / 1e9:g} GB"
    typer.echo(f"{summary} in {disk.folder()}")
