"""Fetching the weights that others have trained."""

from collections.abc import Iterator
from contextlib import contextmanager

import timm
from torch import nn

from wheatedge.errors import WheatedgeError


@contextmanager
def fetching(what: str, otherwise: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hubs' clients have no common base for their failures.
        raise WheatedgeError(
            f"The {what} could not be fetched ({type(error).__name__}): "
            f"connect to the internet, or choose another start with {otherwise}."
        ) from error


def imagenet_classifier(name: str) -> nn.Module:
    with fetching(f"pretrained weights of {name}", "--weights random"):
        return timm.create_model(name, pretrained=True)
