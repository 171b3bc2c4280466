// Mutations that know what a graph is: other ops, inputs, attributes and dtypes, cycles, and functions that recurse.

import { create } from "@bufbuild/protobuf";
import { times } from "../../../src/core/arrays.ts";
import { ALL_DTYPES, dtypeCode } from "../../../src/core/dtype.ts";
import { allOps, findOp } from "../../../src/core/op.ts";
import { AttrValueSchema, type FunctionDef, type NodeProto } from "../../../src/proto/graph_pb.ts";
import { TensorProtoSchema } from "../../../src/proto/tensor_pb.ts";
import type { Dice } from "../../ops/suite/dice.ts";
import { type Mutator, ODD_INTEGERS } from "./mutate-bytes.ts";
import { mutateTree } from "./mutate-tree.ts";

interface Place {
  readonly node: NodeProto;
  readonly siblings: NodeProto[];
  /** The function that holds the node, if one does. */
  readonly owner: string | undefined;
  readonly functions: readonly string[];
}

/** Says what it did, or gives undefined if it does not apply to the node. */
type Mutation = (place: Place, dice: Dice) => string | undefined;

/** The importer runs these itself, so they have no op record. */
const STRUCTURAL_OPS = ["Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond", "Placeholder", "VariableV2"];
const ATTR_CASES = { int: "i", float: "f", bool: "b", string: "s", type: "type", shape: "shape" };

const oddSize = (dice: Dice) => (dice.oneIn(2) ? dice.pick(ODD_INTEGERS) : BigInt(dice.below(4)));

const changeOp: Mutation = ({ node, siblings, functions }, dice) => {
  const alike = allOps().filter(({ inputs }) => inputs.length === findOp(node.op)?.inputs.length);
  const names = [alike.map(({ name }) => name), siblings.map(({ op }) => op), STRUCTURAL_OPS, functions];
  node.op = dice.pick(dice.pick(names)) ?? "NoOp";
  return `op becomes ${node.op}`;
};

/** Any tensor of the graph may be chosen, so this also makes cycles. */
const rewire: Mutation = ({ node, siblings }, dice) => {
  const source = dice.oneIn(5) ? `^${dice.pick(siblings).name}` : dice.pick(siblings.flatMap(({ input }) => input));
  if (source === undefined) return undefined;
  node.input.splice(dice.below(node.input.length), dice.pick([0, 1, 1, 1]), ...(dice.oneIn(6) ? [] : [source]));
  return `inputs become ${node.input}`;
};

const redirectCall: Mutation = ({ node, owner, functions }, dice) => {
  const callees = Object.values(node.attr).flatMap(({ value }) => {
    if (value.case === "list") return value.value.func;
    return value.case === "func" ? [value.value] : [];
  });
  const callee = dice.pick(callees);
  if (!callee) return undefined;
  callee.name = (dice.oneIn(2) ? owner : undefined) ?? dice.pick(functions) ?? "";
  return `calls ${callee.name}`;
};

const changeDTypeEverywhere: Mutation = ({ node, siblings }, dice) => {
  const typesOf = ({ attr }: NodeProto) => Object.values(attr).filter(({ value }) => value.case === "type");
  const [from, to] = [dice.pick(typesOf(node))?.value.value, dtypeCode(dice.pick(ALL_DTYPES))];
  if (from === undefined) return undefined;
  for (const { value } of siblings.flatMap(typesOf)) if (value.value === from) value.value = to;
  return `dtype ${from} becomes ${to} everywhere`;
};

/** Also sets attributes that the node left to their defaults, and gives some a value of the wrong kind. */
const setAttr: Mutation = ({ node }, dice) => {
  const declared = findOp(node.op)?.attrs ?? {};
  const name = dice.pick([...Object.keys(declared), ...Object.keys(node.attr), "_output_shapes"]);
  const kind = (dice.oneIn(4) ? undefined : ATTR_CASES[declared[name]?.kind]) ?? dice.pick(Object.values(ATTR_CASES));
  const item = () =>
    ({
      i: oddSize(dice),
      f: dice.pick([0, -1, Number.NaN, Infinity]),
      b: dice.oneIn(2),
      s: Buffer.from(String(dice.pick(declared[name]?.allowed ?? ["", "a"]))),
      type: dice.pick([dice.below(25), 100 + dice.below(25)]),
      shape: { dim: times(dice.below(4), () => ({ size: oddSize(dice) })) },
    })[kind];
  const isList = Boolean(declared[name]?.isList) !== dice.oneIn(6);
  const value = isList ? { [kind]: times(dice.below(6), item) } : item();
  node.attr[name] = create(AttrValueSchema, { value: { case: isList ? "list" : kind, value } });
  return `${name} becomes ${JSON.stringify(value, (_, one) => (typeof one === "bigint" ? String(one) : one))}`;
};

/** The last listed value fills a constant, so a few bytes can ask for any size. */
const replaceConstant: Mutation = ({ node }, dice) => {
  const { value } = node.attr.value ?? {};
  if (value?.case !== "tensor") return undefined;
  const { dtype, tensorShape } = value.value;
  const dim = dice.oneIn(2) ? tensorShape?.dim : times(dice.below(3), () => ({ size: oddSize(dice) }));
  const int64Val = times(dice.below(5), () => oddSize(dice));
  const intVal = int64Val.map((one) => Number(BigInt.asIntN(32, one)));
  value.value = create(TensorProtoSchema, { dtype, tensorShape: { dim }, int64Val, intVal, floatVal: intVal });
  return `becomes [${int64Val}] in the shape [${dim?.map(({ size }) => size)}]`;
};

const MUTATIONS = [
  replaceConstant,
  replaceConstant,
  changeOp,
  rewire,
  rewire,
  redirectCall,
  changeDTypeEverywhere,
  setAttr,
];

export function mutateGraph(nodes: NodeProto[], library: readonly FunctionDef[], mutator: Mutator): void {
  const { dice, log } = mutator;
  const functions = library.map(({ signature }) => signature?.name ?? "");
  const bodies = [{ siblings: nodes, owner: undefined }];
  bodies.push(...library.map(({ nodeDef }, at) => ({ siblings: nodeDef, owner: functions[at] })));
  const places = bodies.flatMap((body) => body.siblings.map((node) => ({ ...body, node, functions })));
  const mutation = dice.oneIn(3) ? (place: Place) => mutateFields(place, mutator) : dice.pick(MUTATIONS);
  for (let tries = places.length; tries > 0; tries--) {
    const place = dice.pick(places);
    const change = mutation(place, dice);
    if (change === undefined) continue;
    log.push(`${place.node.op} "${place.node.name}": ${change}`);
    return;
  }
}

function mutateFields({ node }: Place, mutator: Mutator): string {
  mutateTree(node, mutator, true);
  return "that field";
}
