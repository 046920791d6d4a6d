"""DALI checks the GPU's graphs, without a GPU, when it is asked to serialise them.

It serialises no Python operator. So each graph is checked whole, up to that refusal, and the
loader's is also serialised with a stock GPU operator in the place of ours.
"""

from functools import partial

import pytest

from tests.loader.devices import needs_dali

pytestmark = needs_dali

OPTIONS = {"batch_size": 4, "num_threads": 1, "device_id": None}
ONLY_OURS_IS_REFUSED = r"Could not serialize the operator: \S+dl_tensor_python_function"


@pytest.mark.filterwarnings("ignore:The external source node")
def test_the_loaders_gpu_graph():
    from nvidia.dali import fn

    from wheatedge.augment.dali import torch_operator
    from wheatedge.loader.dali import define_graph

    define = partial(define_graph, lambda: None, on_gpu=True, **OPTIONS)
    with pytest.raises(RuntimeError, match=ONLY_OURS_IS_REFUSED):
        define(partial(torch_operator, print)).serialize()
    serialised = define(lambda images, turn: fn.copy(images, device="gpu")).serialize()
    assert b"decoders__Image" in serialised and b"jpeg_fancy_upsampling" in serialised


def test_a_users_gpu_graph_with_bboxcut():
    from nvidia.dali import Pipeline, fn

    from wheatedge.augment.dali import bboxcut_operator

    with Pipeline(**OPTIONS) as pipeline:
        files, boxes = fn.external_source(name="files"), fn.external_source(name="boxes")
        masked = bboxcut_operator(fn.decoders.image(files, device="mixed"), boxes)
        pipeline.set_outputs(masked)
    assert masked.device == "gpu"
    with pytest.raises(RuntimeError, match=ONLY_OURS_IS_REFUSED):
        pipeline.serialize()
