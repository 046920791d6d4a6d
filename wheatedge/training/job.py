"""One run's data and decisions, fixed before its first step."""

from dataclasses import dataclass

from wheatedge.augment.recipe import Recipe
from wheatedge.data.dataset import Dataset
from wheatedge.model_info import ModelInfo
from wheatedge.training.settings import Settings


@dataclass(frozen=True)
class Job:
    start: str
    """A preset's name, or the model file being fine-tuned."""
    pretrained: bool
    settings: Settings
    recipe: Recipe
    info: ModelInfo
    training: Dataset
    validation: Dataset
