// The models of the study of per-example gradients. peers/torch_per_example.py has their twins.

import * as tf from "millrace";
import * as nn from "millrace/nn";

export interface Subject {
  readonly kind: "mlp" | "convolutional" | "transformer";
  readonly what: string;
  /** With the batch first. */
  readonly shape: readonly number[];
  readonly width: number;
}

export const CLASSES = 10;
const HEADS = 4;

export const SUBJECTS: readonly Subject[] = [
  { kind: "mlp", what: "an MLP of 784-256-256-10, 64 examples", shape: [64, 784], width: 256 },
  {
    kind: "convolutional",
    what: "convolutions of 16 and 32 filters, 64 images of 28x28",
    shape: [64, 28, 28, 1],
    width: 16,
  },
  { kind: "transformer", what: "a transformer block of width 64, 32 sequences of 32", shape: [32, 32, 64], width: 64 },
];

class TransformerBlock extends nn.Layer {
  readonly first: nn.LayerNorm;
  readonly attention: nn.MultiHeadAttention;
  readonly second: nn.LayerNorm;
  readonly mlp: nn.Sequential;

  constructor(width: number) {
    super();
    this.first = new nn.LayerNorm();
    this.attention = new nn.MultiHeadAttention(HEADS, width / HEADS);
    this.second = new nn.LayerNorm();
    this.mlp = new nn.Sequential([new nn.Dense(4 * width, { activation: "gelu" }), new nn.Dense(width)]);
  }

  protected forward(x: tf.Tensor): tf.Tensor {
    const attended = x.add(this.attention.call(this.first.call(x)));
    return attended.add(this.mlp.call(this.second.call(attended)));
  }
}

function bodyOf({ kind, width }: Subject): nn.Layer[] {
  const activation = "relu";
  if (kind === "mlp") return [new nn.Dense(width, { activation }), new nn.Dense(width, { activation })];
  if (kind === "transformer") return [new TransformerBlock(width), new nn.GlobalAveragePooling()];
  const stage = (filters: number): nn.Layer[] => [
    new nn.Conv2D(filters, 3, { activation, padding: "SAME" }),
    new nn.MaxPooling(2),
  ];
  return [...stage(width), ...stage(2 * width), new nn.Flatten()];
}

export interface Contest {
  readonly model: nn.Layer;
  readonly x: tf.Tensor;
  readonly y: tf.Tensor;
  /** In the order of the model's variables. */
  gradients(x: tf.Tensor, y: tf.Tensor): tf.Tensor[];
}

export function contestOf(subject: Subject): Contest {
  tf.random.setSeed(1);
  const model = new nn.Sequential([...bodyOf(subject), new nn.Dense(CLASSES)]);
  const gradients = tf.vmap((example: tf.Tensor, label: tf.Tensor) => {
    const tape = new tf.GradientTape();
    const loss = tape.record(() =>
      nn.losses.sparseSoftmaxCrossEntropy(label.expandDims(0), model.call(example.expandDims(0))),
    );
    return tape.gradient(loss, model.trainableVariables) as tf.Tensor[];
  });
  const y = tf.random.uniform([subject.shape[0]], { maxval: CLASSES, dtype: "int32" });
  return { model, x: tf.random.normal(subject.shape), y, gradients };
}
