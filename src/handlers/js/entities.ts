// `db.<Entity>`: the rows that handlers have met, in front of the cache in `knowledge.rs`.

import type { Entity } from "./layout";
import { codecOf, Misfit, type Row, recordCodec, storable, takeField } from "./values";

/** Past this many rows, those that are not changed are dropped after a batch. */
const MOST_ROWS = 100_000;
/** A handler could change values of these kinds in place. */
const MUTABLE = ["time", "json", "jsonList", "list", "object", "union"];

export function openEntity(
  name: string,
  { table, fields, indexed }: Entity,
  cascade: (id: string) => void,
) {
  const codec = recordCodec(fields);
  const rows = new Map<string, Row | null>();
  const changed = new Set<string>();
  /** For each field that `findBy` has met in this batch: the changed rows that have had each value. */
  const indexes = new Map<
    string,
    { keyOf(value: unknown): string; ids: Map<string, Set<string>> }
  >();
  const isFlat = fields.every((field) => !MUTABLE.includes(field.type.kind));

  function named(error: unknown): unknown {
    return error instanceof Misfit ? new Error(`${name}${error.path} ${error.message}`) : error;
  }

  function idOf(id: unknown): string {
    if (typeof id !== "string")
      throw new Error(`the id of a ${name} is a string, and not ${typeof id}`);
    return storable(id);
  }

  function load(id: string): Row | null {
    const text = squidNative.row(table, id);
    const row =
      text === undefined || text === "null" ? null : (codec.read(JSON.parse(text)) as Row);
    rows.set(id, row);
    return row;
  }

  function get(id: string): Row | undefined {
    let row = rows.get(id);
    if (row === undefined) {
      const stored = idOf(id);
      row = rows.has(stored) ? (rows.get(stored) ?? null) : load(stored);
    }
    if (row === null) return undefined;
    return isFlat ? { ...row } : (codec.take(row) as Row);
  }

  function index(field: string, row: Row) {
    const known = indexes.get(field);
    const key = known?.keyOf(row[field]) ?? "";
    known?.ids.set(key, (known.ids.get(key) ?? new Set<string>()).add(row.id));
  }

  function set(given: Row) {
    let row: Row;
    try {
      row = codec.take(given) as Row;
    } catch (error) {
      throw named(error);
    }
    // A row that is only an id cannot change.
    if (fields.length === 1 && rows.get(row.id)) return;
    rows.set(row.id, row);
    changed.add(row.id);
    if (indexes.size > 0) for (const field of indexes.keys()) index(field, row);
  }

  function remove(id: string) {
    rows.set(idOf(id), null);
    changed.add(idOf(id));
    cascade(id);
  }

  function findBy(field: string, value: unknown): Row[] {
    const member = fields.find((member) => member.name === field && indexed.includes(field));
    if (!member)
      throw new Error(
        `\`findBy\` takes a relation or a field with @index, and ${name} has ${indexed.join(", ") || "none"}`,
      );
    const required = codecOf({ ...member, nullable: false });
    const keyOf = (it: unknown) => JSON.stringify(it === null ? null : required.write(it));
    if (!indexes.has(field)) {
      indexes.set(field, { keyOf, ids: new Map() });
      for (const row of [...changed].map((id) => rows.get(id))) if (row) index(field, row);
    }
    let key: string;
    try {
      key = keyOf(takeField(field, required, value));
    } catch (error) {
      throw named(error);
    }
    const ids = new Set([
      ...squidNative.find(table, member.key, key),
      ...(indexes.get(field)?.ids.get(key) ?? []),
    ]);
    return [...ids]
      .sort()
      .flatMap((id) => get(id) ?? [])
      .filter((row) => keyOf(row[field]) === key);
  }

  function flush() {
    for (const id of changed) {
      const row = rows.get(id);
      squidNative.change(table, id, row ? JSON.stringify(codec.write(row)) : undefined);
    }
    changed.clear();
    indexes.clear();
    if (rows.size > MOST_ROWS) rows.clear();
  }

  return { rows: Object.freeze({ get, set, delete: remove, findBy }), flush };
}
