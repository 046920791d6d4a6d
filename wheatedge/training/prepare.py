"""From a user's options to the network and the job."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from wheatedge.augment.recipe import Recipe, resolve_recipe
from wheatedge.data.dataset import Dataset
from wheatedge.errors import WheatedgeError
from wheatedge.model.build import Network, build
from wheatedge.options import parse_override
from wheatedge.training.job import Job
from wheatedge.training.settings import PROTOCOLS, Settings, suited_to
from wheatedge.training.start import choose_weights, describe_start, load_weights, tuned_model
from wheatedge.training.survey import describe, fitted_to


class Request(NamedTuple):
    """Options that have been checked, before any data or weights are read."""

    model: str
    description: dict[str, Any] | None
    weights: str
    recipe: Recipe
    settings: dict[str, Any]
    """Only those that were asked for."""


def read_request(model: str, protocol: str | None = None, **options: Any) -> Request:
    if protocol is not None and protocol not in PROTOCOLS:
        raise WheatedgeError(f"The protocols are {' and '.join(PROTOCOLS)}, not {protocol!r}.")
    given = {name: value for name, value in options.items() if value is not None}
    asked = {
        **PROTOCOLS.get(protocol or "", {}),
        **({"epochs": None} if "minutes" in given else {}),
        **given,
    }
    description = describe_start(model, _as_changes(asked.pop("network", ())))
    weights = choose_weights(model, asked.pop("weights", None), asked.pop("pretrained", True))
    recipe = resolve_recipe(asked.pop("recipe", "quick"))
    recipe = recipe.changed(**_as_changes(asked.pop("augment", ())))
    Settings().changed(**asked)
    return Request(model, description, weights, recipe, asked)


def _as_changes(changes: Any) -> dict[str, Any]:
    """A mapping, or the command line's `field=value` texts."""
    return dict(changes if isinstance(changes, Mapping) else map(parse_override, changes))


def prepare(dataset: Dataset, request: Request, earlier: dict[str, Any]) -> tuple[Network, Job]:
    """`earlier` holds the settings of a run being resumed, which stand in for today's defaults."""
    training, validation = dataset.split("train"), dataset.split("val")
    if not any(len(sample.labels) for sample in validation.samples):
        raise WheatedgeError("The val split has no boxes to choose a model by: add some to it.")
    asked, description = dict(request.settings), request.description
    torch.manual_seed(Settings().changed(**earlier | asked).seed)
    if description is None:
        network, tuned = tuned_model(request.model, dataset.class_names)
        description = tuned.architecture
        asked.setdefault("size", tuned.input_size)
    else:
        network = build(description, len(dataset.class_names))
    gpu = torch.cuda.is_available()
    suited = suited_to(description, request.weights != "random", gpu)
    settings = fitted_to(Settings().changed(**suited | earlier | asked), training, validation, gpu)
    info = describe(training, description, settings.size)
    load_weights(network, request.weights, training, info)
    return network, Job(
        request.model, request.weights, settings, request.recipe, info, training, validation
    )
