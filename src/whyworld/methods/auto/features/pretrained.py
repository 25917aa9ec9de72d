"""Fetching the pretrained backbone. A saved model holds its weights, and never fetches them."""

from collections.abc import Mapping

import numpy as np
from safetensors.numpy import load_file

from whyworld.core.errors import WhyworldError
from whyworld.core.extras import check_extra
from whyworld.core.progress import note, warn
from whyworld.models.codecs.images.backbone import Backbone, Block, Convolution

_MODEL = "timm/resnet18.a1_in1k"
_BLOCKS = ("layer1.0", "layer1.1", "layer2.0", "layer2.1")
# PyTorch's default, with which it was trained.
_EPSILON = 1e-5


def fetch_backbone() -> Backbone | None:
    """Return the backbone from the Hugging Face hub or its cache, or else warn and return None."""
    try:
        check_extra("pretrained", "Reading it by pretrained features", WhyworldError)
    except WhyworldError as error:
        warn(f"The scene is read by its pixels, which show little of it. {error}")
        return None
    from huggingface_hub import hf_hub_download

    note(f"Loading {_MODEL} from the Hugging Face hub, or from its cache ...")
    try:
        return backbone_of(load_file(hf_hub_download(_MODEL, "model.safetensors")))
    # The hub passes on the errors of its HTTP library, which differs between its releases.
    except Exception as error:
        warn(
            f"The scene is read by its pixels, since {_MODEL} could not be fetched "
            f"({type(error).__name__}). Fit again online, or set pretrained=false."
        )
        return None


def backbone_of(weights: Mapping[str, np.ndarray]) -> Backbone:
    """Return the backbone in a ResNet-18's weights, which have torchvision's names."""

    def folded(convolution: str, norm: str) -> Convolution:
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _EPSILON)
        kernel = weights[f"{convolution}.weight"].transpose(2, 3, 1, 0) * gain
        bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        return Convolution(np.ascontiguousarray(kernel), bias)

    def block(name: str) -> Block:
        first, second = (folded(f"{name}.conv{at}", f"{name}.bn{at}") for at in (1, 2))
        down = f"{name}.downsample"
        halves = f"{down}.0.weight" in weights
        return Block(first, second, folded(f"{down}.0", f"{down}.1") if halves else None)

    return Backbone(folded("conv1", "bn1"), tuple(map(block, _BLOCKS)))
