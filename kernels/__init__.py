"""Pixel work on plain arrays, for CUDA and the CPU."""

if __name__ == "kernels":
    # Python started in a checkout has taken this folder for the package that transformers imports.
    import sys
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec
    from pathlib import Path

    _elsewhere = [each for each in sys.path if Path(each).resolve() != Path(__file__).parents[1]]
    _spec = PathFinder.find_spec(__name__, _elsewhere)
    if _spec is None or _spec.loader is None:
        raise ModuleNotFoundError("Import this folder as wheatedge.kernels.", name=__name__)
    sys.modules[__name__] = module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules[__name__])
