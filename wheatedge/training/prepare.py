"""From a user's options to the network and the job."""

from dataclasses import asdict
from typing import Any, NamedTuple

import torch

from wheatedge import bundled
from wheatedge.augment.recipe import Recipe, resolve_recipe
from wheatedge.data.dataset import Dataset
from wheatedge.errors import WheatedgeError, explain_missing_extra
from wheatedge.model.architecture import PRESETS
from wheatedge.model.build import Network, build
from wheatedge.model.file import read_info
from wheatedge.options import as_changes
from wheatedge.training.job import Job
from wheatedge.training.settings import PROTOCOLS, Settings, suited_to
from wheatedge.training.start import choose_weights, describe_start, load_weights, tuned_model
from wheatedge.training.survey import describe, fitted_to

# At the full rate, a small set undoes much of what a model knew of its classes.
_TUNING_RATE = 0.2
_OWN_LOSS = {"score_loss", "added_loss", "eiou_weight", "eiou_alpha", "eiou_beta", "denoising"}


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
    description = describe_start(model, as_changes(asked.pop("network", ())))
    weights = choose_weights(model, asked.pop("weights", None), asked.pop("pretrained", True))
    recipe = resolve_recipe(asked.pop("recipe", "quick"))
    recipe = recipe.changed(**as_changes(asked.pop("augment", ())))
    Settings().changed(**asked)
    return Request(model, description, weights, recipe, asked)


def plan_job(dataset: Dataset, request: Request, earlier: dict[str, Any]) -> Job:
    """`earlier` holds the settings of a run being resumed, which stand in for today's defaults."""
    training, validation = dataset.split("train"), dataset.split("val")
    if not any(len(sample.labels) for sample in validation.samples):
        raise WheatedgeError("The val split has no boxes to choose a model by: add some to it.")
    description, tuned, gpu = request.description, None, torch.cuda.is_available()
    if description is None:
        tuned = read_info(request.model)
        description = tuned.architecture
    if "baseline" in description and (unused := _OWN_LOSS & set(request.settings)):
        raise WheatedgeError(f"{request.model} has a loss of its own, and takes no {unused.pop()}.")
    suited = suited_to(description, request.weights != "random", gpu)
    known, names = tuned.class_names if tuned else (), dataset.class_names
    if knows_classes := len(known) == len(names) == 1 or set(names) <= set(known):
        suited["learning_rate"] = _TUNING_RATE * suited.get("learning_rate", Settings.learning_rate)
    suited |= {"size": tuned.input_size} if tuned else {}
    settings = Settings().changed(**suited | earlier | request.settings)
    settings = fitted_to(settings, training, validation, gpu)
    info = describe(training, description, settings.size, tuned)
    return Job(
        request.model,
        request.weights,
        settings,
        request.recipe,
        info,
        training,
        validation,
        knows_classes,
    )


def starting_network(request: Request, job: Job) -> Network:
    torch.manual_seed(job.settings.seed)
    with explain_missing_extra():
        if request.description is None:
            network = tuned_model(request.model, job.info.class_names)
        else:
            network = build(request.description, len(job.info.class_names))
        load_weights(network, request.weights, job.training, job.info)
    return network


def as_begun(request: Request, saved: dict[str, Any]) -> Request:
    """The request of a run that has a checkpoint, whichever release began it."""
    if request.weights != "file" or "weights" in saved["model"]:
        return request
    # Release 0.1.0 fitted a tuned model's scale as a new one's, and had wh-detr-n as `bundled`.
    if request.model == bundled.NAME:
        return request._replace(description=asdict(PRESETS["wh-detr-n"]))
    return request._replace(description=read_info(request.model).architecture)
