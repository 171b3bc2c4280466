// What the tests of interrupted saves share: a model that tells which save it came from, and a way to break in on
// every operation of a filesystem.

import * as tf from "millrace";

/** Both its graph and its variable hold `version`, so that a mixture of two saves shows. */
export function versioned(version) {
  const variable = tf.variable(version);
  const body = () => ({ variable, constant: tf.tensor(version) });
  return { signatures: { serving_default: tf.function(body, { inputSignature: [] }) } };
}

/** The version that a load finds, or undefined if it finds no model. */
export async function versionAt(path) {
  const model = await tf.loadSavedModel(path).catch((error) => {
    if (error.code !== "NOT_FOUND" || !/no SavedModel here|has no saved_model\.pb/.test(error.message)) throw error;
  });
  if (!model) return undefined;
  const { variable, constant } = model.signatures.serving_default();
  if (variable.item() !== constant.item()) throw new Error(`${path} mixes ${variable} and ${constant}.`);
  return variable.item();
}

/** Calls `before` ahead of each asynchronous operation of a filesystem, and of the files that it opens. */
export function intercepted(target, before) {
  const wrap = (name) => {
    const operation = target[name].bind(target);
    return async (...args) => {
      await before(name, ...args);
      const result = await operation(...args);
      return name.startsWith("openFor") ? intercepted(result, before) : result;
    };
  };
  const isOperation = (name) => typeof target[name] === "function" && !/^(init|cleanup|translateName)$/.test(name);
  const names = Object.keys(target).filter(isOperation);
  return { ...target, ...Object.fromEntries(names.map((name) => [name, wrap(name)])) };
}
