"""Records Keras's convolutional, spatial and normalising layers. test/nn/layer-cases.ts has ours, under the same names."""

import keras
from keras import layers, regularizers
from recording import draw, layer_case, plain, write

LINE, IMAGE, VOLUME = (2, 5, 2), (2, 3, 4, 2), (1, 2, 3, 3, 2)
L1, L2 = regularizers.L1(0.3), regularizers.L2(0.7)
PENALISED = {"bias_regularizer": L1, "activity_regularizer": regularizers.L2(0.2)}

CASES = {
    "Dense with regularisers": (layers.Dense(3, activation="tanh", kernel_regularizer=L2, **PENALISED), LINE),
    "Conv1D, causal": (layers.Conv1D(2, 3, padding="causal", dilation_rate=2), LINE),
    "Conv1D, causal with strides": (layers.Conv1D(2, 2, 2, "causal", kernel_regularizer=L2, **PENALISED), LINE),
    "Conv3D": (layers.Conv3D(2, (2, 1, 2), (1, 2, 2), "same", activation="relu"), VOLUME),
    "Conv3D, dilated": (layers.Conv3D(1, 2, dilation_rate=(1, 2, 2)), VOLUME),
    "Conv3D in groups": (layers.Conv3D(4, 2, groups=2), VOLUME),
    "Conv1DTranspose with gaps": (layers.Conv1DTranspose(1, 2, 3, kernel_regularizer=L2, **PENALISED), LINE),
    "Conv1DTranspose, dilated": (layers.Conv1DTranspose(3, 2, padding="same", dilation_rate=3), LINE),
    "Conv2DTranspose, SAME": (layers.Conv2DTranspose(1, (3, 4), 2, "same"), IMAGE),
    "Conv2DTranspose, VALID with outputPadding": (layers.Conv2DTranspose(1, (3, 1), 2, output_padding=(1, 0)), IMAGE),
    "Conv2DTranspose, SAME with outputPadding": (layers.Conv2DTranspose(1, (3, 2), (2, 3), "same", (0, 2)), IMAGE),
    "Conv2DTranspose, dilated": (layers.Conv2DTranspose(1, 2, dilation_rate=(2, 1), use_bias=False), IMAGE),
    "Conv3DTranspose": (layers.Conv3DTranspose(1, (2, 3, 1), (2, 1, 2), "same"), VOLUME),
    "DepthwiseConv1D": (layers.DepthwiseConv1D(2, 2, "same", 2, depthwise_regularizer=L2), LINE),
    "SeparableConv1D": (layers.SeparableConv1D(3, 2, dilation_rate=2), LINE),
    "SeparableConv2D": (
        layers.SeparableConv2D(
            3, (2, 3), 2, "same", depth_multiplier=2, depthwise_regularizer=L1, pointwise_regularizer=L2, **PENALISED
        ),
        IMAGE,
    ),
    "UpSampling over one axis": (layers.UpSampling1D(), LINE),
    "UpSampling over two axes": (layers.UpSampling2D((1, 2)), IMAGE),
    "UpSampling over three axes": (layers.UpSampling3D((3, 2, 2)), (1, 2, 2, 2, 1)),
    **{
        f"UpSampling, {method}": (layers.UpSampling2D((2, 3), interpolation=method), (1, 3, 3, 1))
        for method in ("bilinear", "bicubic", "lanczos3", "lanczos5")
    },
    "ZeroPadding over one axis": (layers.ZeroPadding1D((2, 1)), LINE),
    "ZeroPadding over two axes": (layers.ZeroPadding2D((0, 1)), IMAGE),
    "Cropping over two axes": (layers.Cropping2D(1), IMAGE),
    "Cropping over three axes": (layers.Cropping3D(((1, 0), (0, 2), (1, 1))), VOLUME),
    "GlobalMaxPooling": (layers.GlobalMaxPooling2D(), IMAGE),
    "GlobalMaxPooling with keepDims": (layers.GlobalMaxPooling1D(keepdims=True), LINE),
    "GlobalAveragePooling with keepDims": (layers.GlobalAveragePooling3D(keepdims=True), VOLUME),
    "PReLU": (layers.PReLU(alpha_regularizer=L2), LINE),
    "PReLU with sharedAxes": (layers.PReLU(shared_axes=[1, 2]), IMAGE),
    "GroupNorm": (layers.GroupNormalization(2, gamma_regularizer=L2, beta_regularizer=L1), (2, 2, 2, 6)),
    "GroupNorm along axis 1": (layers.GroupNormalization(2, axis=1, epsilon=0.1, center=False), (2, 4, 3)),
    "GroupNorm of each channel": (layers.GroupNormalization(-1), LINE),
    "RMSNorm": (layers.RMSNormalization(), LINE),
    "RMSNorm over two axes": (layers.RMSNormalization(axis=[1, 2], epsilon=0.1), LINE),
    "LayerNorm over two axes": (layers.LayerNormalization(axis=[3, 1], gamma_regularizer=L2), IMAGE),
    "BatchNorm along axis 1": (layers.BatchNormalization(axis=1, momentum=0.5, beta_regularizer=L2), IMAGE),
}


def record(layer: keras.Layer, shape: tuple[int, ...]) -> dict:
    is_batch_norm = isinstance(layer, layers.BatchNormalization)
    case = layer_case(layer, [draw(shape)], (lambda x: layer(x, training=True)) if is_batch_norm else None)
    state = [plain(weight) for weight in layer.non_trainable_weights]
    return {**case, "penalty": float(sum(layer.losses)), "state": state}


write("layers", {name: record(*case) for name, case in CASES.items()})
