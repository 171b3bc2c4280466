// The devices that nodes ask for. A run is one function, and a function runs whole on one device: the one that its nodes
// name, if they agree, and otherwise wherever the call is placed.

import { locating } from "../../core/errors.ts";
import { withDevice } from "../../devices/api.ts";
import type { Device } from "../../devices/device.ts";
import { getContext } from "../../devices/immediate.ts";
import { type DeviceSpec, parseDeviceName } from "../../devices/names.ts";
import { attrToProto } from "../../graphdef/export/nodes.ts";
import { textAttr } from "../../graphdef/import/attrs.ts";
import type { Node } from "../../graphdef/import/body.ts";
import { handlerFor } from "../../graphdef/import/handlers.ts";
import type { NodeHandler, NodeHandlers } from "../../graphdef/import/values.ts";
import { attr } from "../../runtime/attr.ts";

export interface WantedDevice {
  readonly spec: DeviceSpec;
  /** A node that asks for it. */
  readonly node: string;
}

export function wantedDevices(nodes: readonly Node[]): WantedDevice[] {
  const askers = new Map(nodes.filter(({ def }) => def.device !== "").map(({ def }) => [def.device, def.name]));
  return [...askers].map(([name, node]) => locating(`node "${node}"`, () => ({ spec: parseDeviceName(name), node })));
}

function deviceFor({ spec, node }: WantedDevice): Device {
  const context = getContext();
  return locating(`node "${node}"`, () =>
    context.options.softPlacement ? (context.findDevice(spec) ?? context.host) : context.getDevice(spec),
  );
}

export function runOnDevices<T>(wanted: readonly WantedDevice[], run: () => T): T {
  const [device, other] = new Set(wanted.map(deviceFor));
  return device && !other ? withDevice(device.name, run) : run();
}

/** Variables of one name on two devices are two variables. */
const openOnDevice: NodeHandler = (call) => {
  const open = handlerFor("VarHandleOp", call.within.importer.library) as NodeHandler;
  const [placed] = wantedDevices([call.node]).map(deviceFor);
  if (!placed || placed === getContext().host) return open(call);
  const container = attrToProto(`${textAttr(call.def, "container") || "localhost"} on ${placed.name}`, attr.string());
  return open({ ...call, def: { ...call.def, attr: { ...call.def.attr, container } } });
};

export const PLACED_VARIABLES: NodeHandlers = { VarHandleOp: openOnDevice };
