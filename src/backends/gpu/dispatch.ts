// A shader made ready to run: its pipeline, its parameters, and bind groups for the buffers that it last met.

import type { Primitive } from "../../compiler/ir/primitive.ts";
import { bytesOf } from "../../compiler/schedule/memory-plan.ts";
import { getOrCreate, sameItems } from "../../core/arrays.ts";
import { Storage } from "../../core/storage.ts";
import type { PooledBuffer } from "./buffers.ts";
import type { Doubts } from "./doubt.ts";
import type { Residence } from "./residence.ts";
import type { Shader } from "./wgsl/emitter.ts";
import type { Binding } from "./wgsl/interface.ts";

/** GPUShaderStage.COMPUTE, which is not a global in Node. */
const COMPUTE_STAGE = 4;
/** A variable goes back and forth between two buffers, and a loop may bring a few more. */
const MOST_BIND_GROUPS = 4;

interface Pipeline {
  readonly handle: GPUComputePipeline;
  readonly layout: GPUBindGroupLayout;
  users: number;
}

/** Shaders with the same source share a pipeline, which lives while one of them does. */
export class Pipelines {
  private readonly bySource = new Map<string, Pipeline>();

  constructor(private readonly device: GPUDevice) {}

  acquire(shader: Shader): Pipeline {
    const pipeline = getOrCreate(this.bySource, shader.source, () => this.create(shader));
    pipeline.users++;
    return pipeline;
  }

  release(source: string): void {
    if (--(this.bySource.get(source) as Pipeline).users === 0) this.bySource.delete(source);
  }

  private create({ source, bindings }: Shader): Pipeline {
    const { device } = this;
    const types: GPUBufferBindingType[] = ["uniform", ...bindings.map(({ type }) => type)];
    const layout = device.createBindGroupLayout({
      entries: types.map((type, binding) => ({ binding, visibility: COMPUTE_STAGE, buffer: { type } })),
    });
    const handle = device.createComputePipeline({
      layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
      compute: { module: device.createShaderModule({ code: source }), entryPoint: "main" },
    });
    return { handle, layout, users: 0 };
  }
}

function parameterStorage(parameters: readonly number[]): Storage {
  const words = new Uint32Array(4 * Math.ceil(parameters.length / 4));
  words.set(parameters);
  return new Storage({ buffer: words.buffer }, 0, words.byteLength, 0, undefined);
}

export class Dispatch {
  private readonly pipeline: Pipeline;
  private readonly launches: readonly { readonly workgroups: number; readonly parameters: Storage }[];
  /** The slot of each member of each binding. */
  private readonly slots: readonly (readonly number[])[];
  /** The latest comes first. Each list of buffers starts with the parameters. */
  private readonly recent: { readonly buffers: readonly PooledBuffer[]; readonly group: GPUBindGroup }[] = [];

  constructor(
    private readonly shader: Shader,
    slotOf: (owner: Primitive) => number,
    private readonly residence: Residence,
    private readonly pipelines: Pipelines,
  ) {
    this.slots = shader.bindings.map(({ members }) => members.map(({ primitive }) => slotOf(primitive)));
    this.launches = shader.launches.map((launch) => ({ ...launch, parameters: parameterStorage(launch.parameters) }));
    this.pipeline = pipelines.acquire(shader);
  }

  /** Records the commands in the open batch. What it writes comes under the doubts of what it reads. */
  record(storages: readonly Storage[], doubts: Doubts): void {
    const { residence } = this;
    const { queue } = residence;
    const { bindings } = this.shader;
    const read = (slot: number): PooledBuffer => residence.bufferOf(storages[slot], doubts);
    const buffers = bindings.map((binding, at) => {
      const slots = this.slots[at];
      if (binding.type !== "storage") return slots.length > 1 ? this.gather(binding, slots.map(read)) : read(slots[0]);
      const usedBefore = this.recent.map((entry) => entry.buffers[at + 1]);
      residence.forWriting(storages[slots[0]], usedBefore);
      return read(slots[0]);
    });
    for (const { workgroups, parameters } of this.launches) {
      const all = [residence.forReading(parameters).buffer, ...buffers];
      queue.dispatch(this.pipeline.handle, this.bindGroup(all, parameters.byteLength), all, workgroups);
    }
    const doubt = doubts.add(queue.begin());
    bindings.forEach(({ type, members }, at) => {
      if (type === "storage") residence.forReading(storages[this.slots[at][0]]).doubt = doubt;
      if (members.length > 1) queue.release(buffers[at]);
    });
  }

  dispose(): void {
    this.pipelines.release(this.shader.source);
    for (const { parameters } of this.launches) parameters.release();
  }

  private gather({ members, bytes }: Binding, sources: readonly PooledBuffer[]): PooledBuffer {
    const { queue } = this.residence;
    const together = queue.take(bytes);
    members.forEach(({ primitive, byteOffset }, at) => {
      queue.copy(sources[at], 0, together, byteOffset, bytesOf(primitive));
    });
    return together;
  }

  private bindGroup(buffers: readonly PooledBuffer[], parameterBytes: number): GPUBindGroup {
    const known = this.recent.find((entry) => sameItems(entry.buffers, buffers));
    if (known) return known.group;
    const sizes = [parameterBytes, ...this.shader.bindings.map(({ bytes }) => bytes)];
    const group = this.residence.queue.device.createBindGroup({
      layout: this.pipeline.layout,
      entries: buffers.map(({ handle }, binding) => ({ binding, resource: { buffer: handle, size: sizes[binding] } })),
    });
    if (this.recent.unshift({ buffers, group }) > MOST_BIND_GROUPS) this.recent.pop();
    return group;
  }
}
