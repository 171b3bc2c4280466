"""Several steps of each optimizer, on a dense kernel and on an embedding whose ids repeat."""

import keras
import numpy as np
import tensorflow as tf
from recording import draw, plain, write

STEPS = 6
TABLE = draw((6, 2))
KERNEL = draw((2, 2))
IDS = np.array([[0, 3, 3, 1], [4, 4, 4, 0], [1, 2, 1, 2], [3, 0, 4, 3], [2, 2, 0, 1], [4, 1, 3, 4]], np.int32)
LABELS = draw((STEPS, 4, 2))

CASES = {
    "SGD": ("SGD", {}),
    "SGD clipValue": ("SGD", {"clipvalue": 0.2}),
    "SGD clipNorm": ("SGD", {"clipnorm": 0.3}),
    "SGD globalClipNorm": ("SGD", {"global_clipnorm": 0.3}),
    "SGD momentum": ("SGD", {"momentum": 0.8}),
    "SGD weightDecay": ("SGD", {"weight_decay": 0.5}),
    "Adam": ("Adam", {}),
    "Adagrad": ("Adagrad", {}),
    "Adagrad options": ("Adagrad", {"initial_accumulator_value": 0.5, "epsilon": 0.1}),
    "RMSprop": ("RMSprop", {}),
    "RMSprop options": ("RMSprop", {"rho": 0.7, "momentum": 0.6, "centered": True, "epsilon": 0.01}),
    "accumulating Adagrad": ("Adagrad", {"gradient_accumulation_steps": 3}),
    "accumulating Adam": (
        "Adam",
        {
            "gradient_accumulation_steps": 2,
            "global_clipnorm": 0.3,
            "weight_decay": 0.5,
            "learning_rate": keras.optimizers.schedules.ExponentialDecay(0.1, 2, 0.5),
        },
    ),
}


def train(kind: str, options: dict) -> dict:
    optimizer = getattr(keras.optimizers, kind)(**{"learning_rate": 0.1, **options})
    variables = [keras.Variable(TABLE), keras.Variable(KERNEL)]
    table, kernel = variables
    for ids, labels in zip(IDS, LABELS):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((tf.gather(table.value, ids) @ kernel.value - labels) ** 2)
        # Given slices, Keras would square or clip those of a repeated id one by one.
        gradients = [tf.convert_to_tensor(gradient) for gradient in tape.gradient(loss, variables)]
        optimizer.apply(gradients, variables)
    return {"table": plain(table), "kernel": plain(kernel), "iterations": int(tf.convert_to_tensor(optimizer.iterations))}


given = {"table": plain(TABLE), "kernel": plain(KERNEL), "ids": plain(IDS), "labels": plain(LABELS)}
write("optimizers", {"given": given, "trained": {name: train(*case) for name, case in CASES.items()}})
