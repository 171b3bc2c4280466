// TensorFlow 2 restores a checkpoint by walking a graph of objects beside the program's own, and finds each value's key
// there. This builds that graph from the paths that lead to the values.

import { create, toBinary } from "@bufbuild/protobuf";
import { getOrCreate } from "../../core/arrays.ts";
import { fromElements } from "../../core/literal.ts";
import {
  type TrackableObjectGraph,
  TrackableObjectGraph_TrackableObject_ObjectReferenceSchema,
  TrackableObjectGraph_TrackableObject_SerializedTensorSchema,
  TrackableObjectGraph_TrackableObjectSchema,
  TrackableObjectGraphSchema,
} from "../../core/proto/bundle_pb.ts";
import type { Tensor } from "../../core/tensor.ts";

export const VARIABLE_VALUE = "VARIABLE_VALUE";

/** The property names and indices that lead from the root to an object. */
export type ObjectPath = readonly string[];

/** The key of the variable at `path`. Dots and slashes in names are escaped as TensorFlow escapes them. */
export function variableKey(path: ObjectPath): string {
  const names = path.map((name) => name.replaceAll(".", "..").replaceAll("/", ".S"));
  return `${names.join("/")}/.ATTRIBUTES/${VARIABLE_VALUE}`;
}

/** Node 0 is the root. The others are numbered in the order in which they are first named. */
export class TrackableGraphBuilder {
  readonly graph: TrackableObjectGraph = create(TrackableObjectGraphSchema, { nodes: [{}] });
  private readonly children = new Map<string, number>();

  /** The id of the object at `path`, which is added with its parents if it is new. */
  addObject(path: ObjectPath): number {
    let id = 0;
    for (const name of path) id = this.child(id, name, () => this.newNode());
    return id;
  }

  /** Makes `path` a further way to the object `id`. */
  addAlias(path: ObjectPath, id: number): void {
    this.child(this.addObject(path.slice(0, -1)), path[path.length - 1], () => id);
  }

  /** Gives the id of the variable, and the key under which its value is to be stored. */
  addVariable(path: ObjectPath, fullName = ""): { id: number; key: string } {
    const [id, key] = [this.addObject(path), variableKey(path)];
    const attribute = { name: VARIABLE_VALUE, fullName, checkpointKey: key };
    this.graph.nodes[id].attributes.push(
      create(TrackableObjectGraph_TrackableObject_SerializedTensorSchema, attribute),
    );
    return { id, key };
  }

  /** The value for the key `_CHECKPOINTABLE_OBJECT_GRAPH`. */
  toTensor(): Tensor {
    return fromElements("string", [], [toBinary(TrackableObjectGraphSchema, this.graph)]);
  }

  private newNode(): number {
    return this.graph.nodes.push(create(TrackableObjectGraph_TrackableObjectSchema)) - 1;
  }

  private child(parent: number, localName: string, choose: () => number): number {
    return getOrCreate(this.children, `${parent} ${localName}`, () => {
      const reference = { nodeId: choose(), localName };
      this.graph.nodes[parent].children.push(
        create(TrackableObjectGraph_TrackableObject_ObjectReferenceSchema, reference),
      );
      return reference.nodeId;
    });
  }
}
