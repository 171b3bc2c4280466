import { loadPlugin } from "millrace/plugin";

export const pluginOf = (entryPoints) => ({ name: "acme", version: "0.0.1", ...entryPoints });

/** Loads a plugin for the length of one test. */
export async function install(t, entryPoints) {
  const loaded = await loadPlugin(pluginOf(entryPoints));
  t.after(() => loaded.uninstall());
  return loaded;
}

/** A platform of plain buffers, which notes what it is asked to do. */
export function toyPlatform(overrides = {}) {
  const [events, live] = [[], new Set()];
  const platform = {
    name: "TOY",
    type: "TOY",
    createDevice: (index) => events.push(`create ${index}`) && { index },
    destroyDevice: ({ index }) => events.push(`destroy ${index}`),
    allocate(_, byteLength) {
      const memory = new Uint8Array(byteLength);
      live.add(memory);
      return memory;
    },
    deallocate: (_, memory) => live.delete(memory),
    copyToDevice: (_, bytes, memory) => events.push("up") && memory.set(bytes),
    copyToHost: (_, memory, bytes) => events.push("down") && bytes.set(memory),
    ...overrides,
  };
  return { platform, events, live };
}

export const floats = ({ memory }) => new Float32Array(memory.buffer);

export const NEG_KERNEL = {
  op: "Neg",
  dtypes: { T: ["float32"] },
  compute: ({ inputs: [x], output }) => floats(output(0)).set(floats(x).map((value) => -value)),
};
