// Takes all that a table holds and puts it back, for files. Unlike the ops, these also take a static table that is empty,
// and replace what one holds.

import { dispatch } from "../../core/dispatch.ts";
import { fromElements } from "../../core/literal.ts";
import { Tensor } from "../../core/tensor.ts";
import { StaticTable, Table } from "./table.ts";

/** Undefined for anything but the handle of a table in this process. */
export function tableBehind(value: unknown): Table | undefined {
  return value instanceof Tensor && value.handle instanceof Table ? value.handle : undefined;
}

/** Its keys and its values. */
export function entriesOf(table: Table): Tensor[] {
  const { keyDType, valueDType } = table.type;
  if (table instanceof StaticTable && !table.isInitialized) {
    return [keyDType, valueDType].map((dtype) => fromElements(dtype, [0], []));
  }
  return dispatch("LookupTableExportV2", [table.newHandle()], { Tkeys: keyDType, Tvalues: valueDType });
}

export function replaceEntries(table: Table, [keys, values]: readonly Tensor[]): void {
  if (table instanceof StaticTable) {
    table.destroy();
    if (keys.sizes[0] === 0) return;
  }
  dispatch("LookupTableImportV2", [table.newHandle(), keys, values]);
}
