"""A ViT and an MLP-Mixer, up to their heads. The paper gives no sizes, so these are ours."""

from typing import Any

from keras import layers

_GRID = 8  # Patches along each side.
_WIDTH = 256
_HEADS = 4
# With the patch embedding, seven layers make four blocks that end where layers end.
_DEPTH = 7


def vit(images: Any) -> Any:
    """Pre-norm transformer layers, and the mean of the tokens."""
    # A bias for each token and channel is a position embedding, from a stock layer.
    x = layers.EinsumDense("btc,cd->btd", (_GRID**2, _WIDTH), bias_axes="td", name="embedding")(
        _patches(images)
    )
    for number in range(1, _DEPTH + 1):
        name = f"layer{number}"
        y = _norm(x, f"{name}_norm1")
        x = x + layers.MultiHeadAttention(_HEADS, _WIDTH // _HEADS, name=f"{name}_attention")(y, y)
        x = x + _mlp(_norm(x, f"{name}_norm2"), f"{name}_mlp")
    return layers.GlobalAveragePooling1D()(_norm(x, "final_norm"))


def mixer(images: Any) -> Any:
    """Layers that mix tokens and then channels, and the mean of the tokens."""
    x = layers.Dense(_WIDTH, name="embedding")(_patches(images))
    for number in range(1, _DEPTH + 1):
        name = f"layer{number}"
        y = layers.Permute((2, 1))(_norm(x, f"{name}_norm1"))
        x = x + layers.Permute((2, 1))(_mlp(y, f"{name}_tokens"))
        x = x + _mlp(_norm(x, f"{name}_norm2"), f"{name}_channels")
    return layers.GlobalAveragePooling1D()(_norm(x, "final_norm"))


def _patches(images: Any) -> Any:
    height, width, channels = images.shape[1:]
    if height % _GRID or width % _GRID:
        raise ValueError(
            f"This network cuts an image into {_GRID}×{_GRID} patches, so its height and width "
            f"must be multiples of {_GRID}. Received: {height}×{width}."
        )
    rows, columns = height // _GRID, width // _GRID * channels
    x = layers.Permute((1, 3, 2, 4))(layers.Reshape((_GRID, rows, _GRID, columns))(images))
    return layers.Reshape((_GRID**2, rows * columns))(x)


def _norm(x: Any, name: str) -> Any:
    return layers.LayerNormalization(epsilon=1e-5, name=name)(x)


def _mlp(x: Any, name: str) -> Any:
    width = x.shape[-1]
    return layers.Dense(width, name=f"{name}2")(layers.Dense(2 * width, "gelu", name=f"{name}1")(x))
