// The variables, tables and queues that an imported graph names. Each is opened once, rather than on every call.

import { getOrCreate } from "../../core/arrays.ts";
import { rootInterpreter } from "../../core/dispatch.ts";
import { locating, type MillraceError, unimplemented } from "../../core/errors.ts";
import type { Attrs, Op } from "../../core/op.ts";
import { untracked } from "../../core/scope.ts";
import { runTask } from "../../core/task.ts";
import type { Tensor } from "../../core/tensor.ts";
import { unplaced } from "../../devices/choices.ts";
import { getContext } from "../../devices/immediate.ts";
import type { NodeProto } from "../../proto/graph_pb.ts";
import { type Resource, resourceOf } from "../../runtime/resource.ts";

export class OpenedResources {
  /** The resources that could not be prepared, and why. */
  readonly unprepared = new Map<Resource, MillraceError>();
  /** Tapes know a variable by its handle, so each resource has just one. */
  private readonly handles = new Map<Resource, Tensor>();
  /** A load meets each variable's node several times: to restore it, to list it, and in each signature. */
  private readonly openedBy = new WeakMap<NodeProto, Tensor>();

  /** Runs an op that names a resource, now, even under a tracer. */
  open(def: NodeProto, op: Op, inputs: readonly Tensor[], attrs: Attrs): Tensor {
    const [opened] = untracked(() =>
      inputs.length > 0
        ? unplaced(() => rootInterpreter().execute(op, inputs, attrs))
        : locating(op.name, () => runTask(getContext().host.execute({ op, inputs, attrs }))),
    );
    const handle = getOrCreate(this.handles, this.preparedResource(opened), () => opened);
    if (inputs.length === 0) this.openedBy.set(def, handle);
    return handle;
  }

  /** What `open` gave for the node before, if it would give the same again. */
  reopen(def: NodeProto): Tensor | undefined {
    const handle = this.openedBy.get(def);
    if (handle) this.preparedResource(handle);
    return handle;
  }

  private preparedResource(handle: Tensor): Resource {
    const resource = resourceOf(handle) as Resource;
    const failure = this.unprepared.get(resource);
    if (failure) throw unimplemented(`"${resource.name}" could not be restored or initialised: ${failure.message}`);
    return resource;
  }
}
