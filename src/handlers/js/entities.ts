// `db.<Entity>`: the rows that handlers have met, in front of the cache in `knowledge.rs`.

import type { Entity, Member } from "./layout";
import { type Codec, codecOf, Misfit, type Row, recordCodec, takeField } from "./values";

/** About what a field takes in memory. A slot takes as much as four. */
const FIELD_BYTES = 50;

/** A row by its id, or the knowledge that there is none. `row` is undefined until it is looked at. */
interface Slot {
  id: string;
  row: Row | null | undefined;
  isChanged: boolean;
}

export function openEntity(
  name: string,
  { table, fields, indexed }: Entity,
  cascade: (id: string) => void,
) {
  const codec = recordCodec(fields);
  const idCodec = codecOf(fields.find((field) => field.name === "id") as Member);
  const slots = new Map<string, Slot>();
  let changed: Slot[] = [];
  /** A `set` often follows a `get` of the same row. */
  let last: Slot | undefined;
  /** For each field that `findBy` has met in this batch: the changed rows that have had each value. */
  const indexes = new Map<
    string,
    { keyOf(value: unknown): string; ids: Map<string, Set<string>> }
  >();
  const isBare = fields.length === 1;
  const rowBytes = (fields.length + 4) * FIELD_BYTES;

  function named(error: unknown): unknown {
    return error instanceof Misfit ? new Error(`${name}${error.path} ${error.message}`) : error;
  }

  function taken(field: string, codec: Codec, value: unknown): unknown {
    try {
      return takeField(field, codec, value);
    } catch (error) {
      throw named(error);
    }
  }

  function slotOf(id: string): Slot {
    if (last !== undefined && last.id === id) return last;
    last = slots.get(id);
    if (last !== undefined) return last;
    if (typeof id !== "string")
      throw new Error(`the id of a ${name} is a string, and not ${typeof id}`);
    const stored = taken("id", idCodec, id) as string;
    last = slots.get(stored) ?? { id: stored, row: undefined, isChanged: false };
    slots.set(stored, last);
    return last;
  }

  function get(id: string): Row | undefined {
    const slot = slotOf(id);
    if (slot.row === undefined) {
      const text = squidNative.row(table, slot.id) ?? "null";
      slot.row = text === "null" ? null : (codec.read(JSON.parse(text)) as Row);
    }
    return slot.row === null ? undefined : codec.copy(slot.row);
  }

  function change(slot: Slot, row: Row | null) {
    slot.row = row;
    if (!slot.isChanged) changed.push(slot);
    slot.isChanged = true;
  }

  function index(field: string, row: Row) {
    const known = indexes.get(field);
    const key = known?.keyOf(row[field]) ?? "";
    known?.ids.set(key, (known.ids.get(key) ?? new Set<string>()).add(row.id));
  }

  function set(given: Row) {
    const id = given?.id;
    // The codec refuses any other id.
    const slot = typeof id === "string" ? slotOf(id) : undefined!;
    let row: Row;
    try {
      row = codec.take(given, slot?.row) as Row;
    } catch (error) {
      throw named(error);
    }
    // A row that is only an id cannot change.
    if (isBare && slot.row) return;
    row.id = slot.id;
    change(slot, row);
    if (indexes.size > 0) for (const field of indexes.keys()) index(field, row);
  }

  function remove(id: string) {
    change(slotOf(id), null);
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
      for (const { row } of changed) if (row) index(field, row);
    }
    const key = keyOf(taken(field, required, value));
    const ids = new Set([
      ...squidNative.find(table, member.key, key),
      ...(indexes.get(field)?.ids.get(key) ?? []),
    ]);
    return [...ids]
      .sort()
      .flatMap((id) => get(id) ?? [])
      .filter((row) => keyOf(row[field]) === key);
  }

  function flush(isFull: boolean) {
    for (const slot of changed) {
      squidNative.change(
        table,
        slot.id,
        slot.row ? JSON.stringify(codec.write(slot.row)) : undefined,
      );
      slot.isChanged = false;
    }
    [changed, last] = [[], undefined];
    indexes.clear();
    if (isFull) slots.clear();
  }

  return {
    rows: Object.freeze({ get, set, delete: remove, findBy }),
    changedBytes: () => changed.length * rowBytes,
    heldBytes: () => slots.size * rowBytes,
    flush,
  };
}
