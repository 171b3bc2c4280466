// Gives each node of a surveyed import one name. A file repeats names in its functions and hides the functions behind
// numbered calls, so a node is named by the scopes that the model's author made, and by its function only if need be.

import { getOrCreate } from "../../core/arrays.ts";
import type { Visit } from "../../graphdef/import/survey.ts";
import { handleOf } from "../../graphdef/import/values.ts";
import { resourceOf, VariableResource } from "../../runtime/resource.ts";

export interface NamedVisit {
  readonly visit: Visit;
  name: string;
  /** The outermost branch or loop that it lies in. */
  readonly confinedTo: NamedVisit | undefined;
}

/** What a function may hold besides a call, and still only hand its arguments on. */
const WRAPPING_OPS = /^(Identity|NoOp|Const|Placeholder.*|VarHandleOp|ReadVariableOp|.*HashTable.*)$/;
const NUMBER_SUFFIX = /_\d+$/;

export const scopeOf = (name: string): string => name.slice(0, Math.max(0, name.lastIndexOf("/")));

const joinNames = (...parts: string[]): string => parts.filter((part) => part !== "").join("/");

/** Of several things that would have one name, the first is "name@1" and the second "name@2". */
function numbered(names: readonly string[]): string[] {
  const totals = new Map<string, number>();
  const ordinals = names.map((name) => totals.set(name, (totals.get(name) ?? 0) + 1).get(name));
  return names.map((name, at) => (totals.get(name) === 1 ? name : `${name}@${ordinals[at]}`));
}

/**
 * Keras 3 opens each layer's scope twice, so that the layer "dense" is traced as "dense_1", and "dense_1" as
 * "dense_1_2". Only the variables, which keep their layers' names, tell that from a model whose layers are so named.
 */
function hasRenamedLayers(visits: readonly Visit[]): boolean {
  let isRenamed = false;
  for (const { name, inputs } of visits) {
    for (const handle of inputs.map(handleOf)) {
      const resource = handle.isSymbolic ? undefined : resourceOf(handle);
      if (!(resource instanceof VariableResource)) continue;
      const layer = resource.name.split("/").at(-2);
      const scopes = scopeOf(name).split("/");
      const isRenaming = (scope: string): boolean => scope !== layer && scope.replace(NUMBER_SUFFIX, "") === layer;
      if (scopes.some(isRenaming)) isRenamed = true;
      else if (scopes.some((scope) => scope === layer)) return false;
    }
  }
  return isRenamed;
}

/** Takes off the number that Keras 3 added to each scope. */
function withLayerNames(names: readonly string[]): string[] {
  const children = new Map<string, Set<string>>();
  for (const name of names) {
    for (let scope = scopeOf(name); scope !== ""; scope = scopeOf(scope)) {
      getOrCreate(children, scopeOf(scope), () => new Set()).add(scope);
    }
  }
  const restored = new Map([["", ""]]);
  for (const [parent, restoredParent] of restored) {
    const scopes = [...(children.get(parent) ?? [])];
    const layers = numbered(scopes.map((scope) => lastPartOf(scope).replace(NUMBER_SUFFIX, "")));
    for (const [at, scope] of scopes.entries()) restored.set(scope, joinNames(restoredParent, layers[at]));
  }
  return names.map((name) => joinNames(restored.get(scopeOf(name)) ?? "", lastPartOf(name)));
}

export const lastPartOf = (name: string): string => name.slice(name.lastIndexOf("/") + 1);

/** "__inference_attend_46440" was "attend" in Python. The number differs from one save to the next. */
const pythonNameOf = (callee: string): string => /^__(?:inference|forward)_(.+)_\d+$/.exec(callee)?.[1] ?? callee;

/** For each call among the visits, what the names within its function start with. */
function prefixesOfCalls(visits: readonly Visit[], names: readonly string[]): Map<Visit, string> {
  const calls = visits.flatMap((visit, at) =>
    visit.callee === undefined ? [] : [{ visit, scope: scopeOf(names[at]), callee: pythonNameOf(visit.callee) }],
  );
  const counts = new Map<string, number>();
  for (const { scope } of calls) counts.set(scope, (counts.get(scope) ?? 0) + 1);
  const isWrapper = visits.every(({ op, callee }) => callee !== undefined || WRAPPING_OPS.test(op));
  const prefixes = calls.map(({ scope, callee }) =>
    counts.get(scope) === 1 && (scope !== "" || isWrapper) ? scope : joinNames(scope, callee),
  );
  return new Map(numbered(prefixes).map((prefix, at) => [calls[at].visit, prefix]));
}

/** In the order of execution. Calls are left out, since their results are those of nodes within them. */
export function nameVisits(outermost: readonly Visit[]): NamedVisit[] {
  const named: NamedVisit[] = [];
  const add = (visits: readonly Visit[], prefix: string, isFunction: boolean, confinedTo?: NamedVisit): void => {
    const own = visits.map(({ name }) => name);
    const names = isFunction && hasRenamedLayers(visits) ? withLayerNames(own) : own;
    const prefixes = prefixesOfCalls(visits, names);
    for (const [at, visit] of visits.entries()) {
      const callPrefix = prefixes.get(visit);
      if (callPrefix !== undefined) {
        add(visit.inner, joinNames(prefix, callPrefix), true, confinedTo);
        continue;
      }
      const one = { visit, name: joinNames(prefix, names[at]), confinedTo };
      named.push(one);
      add(visit.inner, isFunction ? one.name : "", isFunction, confinedTo ?? one);
    }
  };
  add(outermost, "", false);
  // A function that is named by its caller's scope may repeat the names that the caller has there.
  const open = named.filter(({ confinedTo }) => !confinedTo);
  for (const [at, name] of numbered(open.map((one) => one.name)).entries()) open[at].name = name;
  return named;
}
