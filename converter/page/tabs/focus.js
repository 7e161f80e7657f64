// Which name the callers, callees and source are about.

import { asker, Refusal } from "../core/api.js";
import { settingsOf } from "../core/state.js";

const askRows = asker("rows");

/** The name that was chosen, or else the hottest. @param {State} state */
export async function focusedName(state) {
  if (state.name) return state.name;
  const { rows } = await askRows(settingsOf(state), {
    table: { kind: "names", find: "" },
    order: { column: "exclusive", reversed: false },
    start: 0,
  });
  if (rows.length === 0) throw new Refusal({ message: "No samples are selected." });
  return rows[0].name;
}
