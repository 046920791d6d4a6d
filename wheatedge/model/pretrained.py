"""Fetching the weights that others have trained."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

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


def pretrained(name: str, **options: Any) -> nn.Module:
    # timm warns of the classifier's weights, which a backbone has no use for.
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
    with fetching(f"pretrained weights of {name}", "--weights random"):
        return timm.create_model(name, pretrained=True, **options)
