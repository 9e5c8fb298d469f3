"""The reference model in Keras 3 on TensorFlow.

keras_gru.py train TOKENS.npz EPOCHS prints tokens per second, after tracing.
keras_gru.py trials TOKENS.npz N runs N trials of the reference protocol, and prints their seconds.
"""

import sys
import time
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops


def build(vocabulary: int) -> Any:
    tokens, lengths = keras.Input([None], dtype="int64"), keras.Input([], dtype="int64")
    states = layers.GRU(128, return_sequences=True)(layers.Embedding(vocabulary, 64)(tokens))
    final = layers.Lambda(lambda x: tf.gather(x[0], x[1] - 1, batch_dims=1), (128,))(
        [states, lengths]
    )
    query = ops.expand_dims(layers.Dense(128)(final), 1)
    scores = layers.Dense(1)(ops.tanh(query + layers.Dense(128)(states)))
    context = ops.sum(ops.softmax(scores, axis=1) * states, axis=1)
    return keras.Model([tokens, lengths], layers.Dense(1, activation="sigmoid")(context))


def main(job: str, path: str, count: str) -> float:
    data = np.load(path)
    batches = [
        ((data[f"tokens{i}"], data[f"lengths{i}"]), data[f"targets{i}"])
        for i in range(data["batches"])
    ]
    column = tf.TensorSpec([None], tf.int64)
    signature = (tf.TensorSpec([None, None], tf.int64), column), column
    dataset = tf.data.Dataset.from_generator(lambda: batches, output_signature=signature)
    dataset = dataset.apply(tf.data.experimental.assert_cardinality(len(batches))).cache()
    if job == "train":
        model = build(int(data["vocabulary"]))
        model.compile("adam", "binary_crossentropy", jit_compile=False)
        model.fit(dataset.take(3), verbose=0, shuffle=False)
        start = time.perf_counter()
        model.fit(dataset, epochs=int(count), verbose=0, shuffle=False)
        seconds = time.perf_counter() - start
        return int(count) * sum(int(lengths.sum()) for (_, lengths), _ in batches) / seconds
    start = time.perf_counter()
    for _ in range(int(count)):
        model = build(int(data["vocabulary"]))
        model.compile(keras.optimizers.Adam(1e-3, 0.99, 0.9999), "mse", jit_compile=False)
        model.fit(dataset, epochs=40, verbose=0, shuffle=False)
        model.evaluate(dataset.take(7), verbose=0)  # as many rows as the test part
    return time.perf_counter() - start


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
