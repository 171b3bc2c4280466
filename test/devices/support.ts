import assert from "node:assert/strict";
import * as tf from "millrace";

export const local = (device) => `/job:localhost/replica:0/task:0/device:${device}`;

const failure = (code, message) =>
  message ? { name: "MillraceError", code, message } : { name: "MillraceError", code };
export const throws = (run, code, message = undefined) => assert.throws(run, failure(code, message));
export const rejects = (promise, code, message = undefined) => assert.rejects(promise, failure(code, message));

/** A custom device that wraps ordinary tensors, and notes what it is asked to do. */
export function loggingDevice(index = 0, overrides = {}) {
  const log = [];
  const wrap = (tensor) => device.wrap(tensor, { dtype: tensor.dtype, shape: () => tensor.shape });
  const device = new tf.CustomDevice(local(`CUSTOM:${index}`), {
    copyOn(tensor) {
      log.push("copyOn");
      return wrap(tensor);
    },
    copyOff(tensor) {
      log.push("copyOff");
      return device.unwrap(tensor);
    },
    execute({ op, inputs, attrs }) {
      log.push(op);
      const unwrapped = inputs.map((input) => device.unwrap(input) ?? input);
      return tf.executeOp(op, unwrapped, attrs).map(wrap);
    },
    dispose: () => log.push("dispose"),
    ...overrides,
  });
  return Object.assign(device, { log });
}
