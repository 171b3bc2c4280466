"""Records Keras's metrics, its losses with label smoothing, whole runs of `fit`, and the decisions of its callbacks."""

import keras
import numpy as np
import tensorflow as tf
from keras import callbacks, layers, losses, metrics, regularizers
from recording import draw, generator, layer_case, plain, write

ROWS, CLASSES, BATCH = 50, 4, 8

numbers = generator.choice(CLASSES, ROWS, p=[0.55, 0.25, 0.15, 0.05]).astype(np.int32)
one_hot = np.eye(CLASSES, dtype=np.float32)[numbers]
flags = (generator.random((ROWS, CLASSES)) < 0.3).astype(np.float32)
# The offset keeps every logit off a threshold, where rounding would decide.
logits = draw((ROWS, CLASSES), -2, 2) + one_hot + flags + np.float32(0.003)
sigmoids, softmaxes = tf.sigmoid(logits).numpy(), tf.nn.softmax(logits).numpy()
best = np.eye(CLASSES, dtype=np.float32)[logits.argmax(1)]


def over_batches(metric: keras.Metric, labels: np.ndarray, predictions: np.ndarray) -> float:
    for start in range(0, ROWS, BATCH):
        metric.update_state(labels[start : start + BATCH], predictions[start : start + BATCH])
    return float(metric.result())


binary = (flags[:, :1], sigmoids[:, :1])
METRICS = {
    "precision": (metrics.Precision(), *binary),
    "recall": (metrics.Recall(), *binary),
    "recall at 0.8": (metrics.Recall(thresholds=0.8), *binary),
    "f1": (metrics.F1Score("micro", threshold=0.5), *binary),
    "auc": (metrics.AUC(), *binary),
    "auc at 7 thresholds": (metrics.AUC(7), *binary),
    "auc of precision": (metrics.AUC(curve="PR"), *binary),
    "auc of precision at 7 thresholds": (metrics.AUC(7, curve="PR"), *binary),
    "precision of flags": (metrics.Precision(), flags, sigmoids),
    "recall of flag 2": (metrics.Recall(class_id=2), flags, sigmoids),
    "macro f1 of flags": (metrics.F1Score("macro", threshold=0.5), flags, sigmoids),
    "auc of flags": (metrics.AUC(), flags, sigmoids),
    "macro auc of flags": (metrics.AUC(multi_label=True), flags, sigmoids),
    "macro f1": (metrics.F1Score("macro"), one_hot, softmaxes),
    "weighted f1": (metrics.F1Score("weighted"), one_hot, softmaxes),
    "micro f1": (metrics.F1Score("micro"), one_hot, softmaxes),
    "precision of class 1": (metrics.Precision(class_id=1), one_hot, best),
    "precision of sure classes": (metrics.Precision(), one_hot, softmaxes),
    "auc of class 1": (metrics.AUC(), one_hot[:, 1], softmaxes[:, 1]),
    "top 2": (metrics.SparseTopKCategoricalAccuracy(2), numbers, logits),
    "top 2 of one-hot": (metrics.TopKCategoricalAccuracy(2), one_hot, logits),
    "mean IoU": (metrics.MeanIoU(CLASSES, sparse_y_pred=False), numbers, logits),
    "rmse": (metrics.RootMeanSquaredError(), flags, logits),
}


def smoothed(loss: type, labels: np.ndarray) -> dict:
    scores = tf.constant(logits[:6])
    with tf.GradientTape() as tape:
        tape.watch(scores)
        value = loss(from_logits=True, label_smoothing=0.2)(labels[:6], scores)
    return {"value": plain(value), "gradient": plain(tape.gradient(value, scores))}


def fitted(model: keras.Model, labels: object, compiling: dict, **fitting: object) -> dict:
    model(logits)
    model.set_weights([draw(tuple(weight.shape)) for weight in model.weights])
    before = [plain(weight) for weight in model.weights]
    model.compile(keras.optimizers.SGD(0.1), **compiling)
    history = model.fit(logits, labels, batch_size=BATCH, epochs=2, shuffle=False, verbose=0, **fitting).history
    return {"before": before, "history": history, "after": [plain(weight) for weight in model.weights]}


def regularised_run() -> dict:
    hidden = layers.Dense(3, "tanh", kernel_regularizer=regularizers.L2(0.05), bias_regularizer=regularizers.L1())
    model = keras.Sequential([hidden, layers.Dense(CLASSES, kernel_regularizer=regularizers.L1L2(0.01, 0.02))])
    loss = losses.SparseCategoricalCrossentropy(from_logits=True)
    return fitted(model, numbers, {"loss": loss}, class_weight={0: 0.5, 1: 1, 2: 3, 3: 1}, validation_split=0.25)


def two_output_run() -> dict:
    x = keras.Input([CLASSES])
    model = keras.Model(x, {"kind": layers.Dense(CLASSES, name="kind")(x), "size": layers.Dense(1, name="size")(x)})
    loss = {"kind": losses.SparseCategoricalCrossentropy(from_logits=True), "size": losses.MeanSquaredError()}
    compiling = {"loss": loss, "loss_weights": {"kind": 1, "size": 0.25}}
    weights = {"kind": flags[:, 1] + 1, "size": flags[:, 2]}
    return fitted(model, {"kind": numbers, "size": flags[:, :1]}, compiling, sample_weight=weights)


COURSE = [1.0, 0.9, 0.95, 0.88, 0.87, 0.9, 0.91, 0.92, 0.6, 0.7, 0.7, 0.7, 0.7, 0.7, 0.7, 0.7]


def decisions(callback: callbacks.Callback) -> dict:
    """The model's one weight is the number of epochs that it has seen."""
    model = keras.Sequential([keras.Input([1]), layers.Dense(1, use_bias=False)])
    model.compile(keras.optimizers.SGD(1.0), "mse")
    model.stop_training = False
    callback.set_model(model)
    callback.on_train_begin()
    rates = []
    for epoch, loss in enumerate(COURSE):
        model.set_weights([np.array([[epoch + 1]])])
        callback.on_epoch_end(epoch, {"val_loss": loss})
        rates.append(float(model.optimizer.learning_rate))
        if model.stop_training:
            break
    callback.on_train_end()
    return {"rates": rates, "weight": float(model.get_weights()[0][0, 0])}


def camel_case(options: dict) -> dict:
    names = {"min_lr": "minLearningRate"}
    return {names.get(name, name[0] + name.title().replace("_", "")[1:]): value for name, value in options.items()}


STOPPING = [
    {},
    {"patience": 2, "restore_best_weights": True},
    {"patience": 4, "restore_best_weights": True},
    {"patience": 20, "restore_best_weights": True},
    {"patience": 3, "min_delta": 0.05, "restore_best_weights": True},
    {"patience": 3, "baseline": 0.7},
    {"patience": 1, "start_from_epoch": 6, "restore_best_weights": True},
    {"patience": 2, "mode": "max"},
]
PLATEAUS = [
    {"patience": 0},
    {"patience": 2, "factor": 0.5, "min_delta": 0.05},
    {"patience": 1, "factor": 0.5, "cooldown": 3, "min_lr": 0.1},
]

mixed = layers.Dense(3, dtype="mixed_bfloat16", use_bias=False)
write(
    "training",
    {
        "data": {"numbers": plain(numbers), "flags": plain(flags), "logits": plain(logits)},
        "metrics": {name: over_batches(*case) for name, case in METRICS.items()},
        "confusion": tf.math.confusion_matrix(numbers, logits.argmax(1)).numpy().tolist(),
        "smoothed": {
            "sigmoid": smoothed(losses.BinaryCrossentropy, flags),
            "softmax": smoothed(losses.CategoricalCrossentropy, one_hot),
        },
        "regularised": regularised_run(),
        "twoOutputs": two_output_run(),
        "course": COURSE,
        "earlyStopping": [[camel_case(one), decisions(callbacks.EarlyStopping(**one))] for one in STOPPING],
        "reduceRateOnPlateau": [[camel_case(one), decisions(callbacks.ReduceLROnPlateau(**one))] for one in PLATEAUS],
        "mixed": layer_case(mixed, [draw((5, 6))], lambda x: tf.cast(mixed(x), tf.float32)),
    },
)
