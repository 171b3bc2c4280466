// TensorFlow 2 restores a checkpoint by walking a graph of objects beside the program's own, and finds each value's key
// there. This builds that graph from the paths that lead to the values.

import { create, toBinary } from "@bufbuild/protobuf";
import { getOrCreate } from "../../core/arrays.ts";
import { fromElements } from "../../core/literal.ts";
import type { Tensor } from "../../core/tensor.ts";
import {
  type TrackableObjectGraph,
  TrackableObjectGraph_TrackableObject_ObjectReferenceSchema,
  TrackableObjectGraph_TrackableObject_SerializedTensorSchema,
  TrackableObjectGraph_TrackableObject_SlotVariableReferenceSchema,
  TrackableObjectGraph_TrackableObjectSchema,
  TrackableObjectGraphSchema,
} from "../../proto/bundle_pb.ts";
import { type ObjectPath, slotKey, VARIABLE_VALUE, variableKey } from "./keys.ts";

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
  addVariable(path: ObjectPath, fullName = "", attribute = VARIABLE_VALUE): { id: number; key: string } {
    const [id, key] = [this.addObject(path), variableKey(path, attribute)];
    this.addValue(id, { name: attribute, fullName, checkpointKey: key });
    return { id, key };
  }

  /** Gives the key of what an optimizer remembers of a variable. No path leads to a slot. */
  addSlot(optimizer: ObjectPath, variable: ObjectPath, slotName: string): string {
    const key = slotKey(variable, optimizer, slotName);
    const slot = { slotName, originalVariableNodeId: this.addObject(variable), slotVariableNodeId: this.newNode() };
    this.addValue(slot.slotVariableNodeId, { name: VARIABLE_VALUE, checkpointKey: key });
    const { slotVariables } = this.graph.nodes[this.addObject(optimizer)];
    slotVariables.push(create(TrackableObjectGraph_TrackableObject_SlotVariableReferenceSchema, slot));
    return key;
  }

  /** The value for the key `_CHECKPOINTABLE_OBJECT_GRAPH`. */
  toTensor(): Tensor {
    return fromElements("string", [], [toBinary(TrackableObjectGraphSchema, this.graph)]);
  }

  private addValue(id: number, value: { name: string; fullName?: string; checkpointKey: string }): void {
    this.graph.nodes[id].attributes.push(create(TrackableObjectGraph_TrackableObject_SerializedTensorSchema, value));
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
