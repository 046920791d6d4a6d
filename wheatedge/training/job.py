"""One run's data and decisions, fixed before its first step."""

from dataclasses import dataclass

from wheatedge.augment.recipe import Recipe
from wheatedge.data.dataset import Dataset
from wheatedge.model_info import ModelInfo
from wheatedge.training.settings import Settings


@dataclass(frozen=True)
class Job:
    start: str
    """A model's name, or the file being fine-tuned."""
    weights: str
    """What it starts from: coco, imagenet, random or file."""
    settings: Settings
    recipe: Recipe
    info: ModelInfo
    training: Dataset
    validation: Dataset
    knows_classes: bool
    """Whether it tunes a model that already finds all of the data's classes."""
