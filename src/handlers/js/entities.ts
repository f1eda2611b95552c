// `db.<Entity>`: the rows that handlers have met, in front of the cache in `knowledge.rs`.

import type { Entity, Member } from "./layout";
import { generateAccess, type Helpers, type Slot } from "./slots";
import { type Codec, codecOf, Misfit, type Row, recordCodec, takeField } from "./values";

/** About what a field takes in memory. A slot takes as much as four. */
const FIELD_BYTES = 50;

export function openEntity(
  name: string,
  { table, fields, indexed }: Entity,
  cascade: (id: string) => void,
) {
  const codec = recordCodec(fields);
  const idCodec = codecOf(fields.find((field) => field.name === "id") as Member);
  const slots = new Map<string, Slot>();
  const changed: Slot[] = [];
  /** For each field that `findBy` has met in this batch: the changed rows that have had each value. */
  const indexes = new Map<
    string,
    { keyOf(value: unknown): string; ids: Map<string, Set<string>> }
  >();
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

  const helpers: Helpers = {
    slots,
    changed,
    open(id) {
      if (typeof id !== "string")
        throw new Error(`the id of a ${name} is a string, and not ${typeof id}`);
      const stored = taken("id", idCodec, id) as string;
      const slot = slots.get(stored) ?? blank(stored);
      slots.set(stored, slot);
      return slot;
    },
    load(slot) {
      const text = squidNative.row(table, slot.id) ?? "null";
      slot.exists = text !== "null";
      if (slot.exists) fill(slot, JSON.parse(text));
    },
    explain(row) {
      try {
        codec.take(row);
      } catch (error) {
        throw named(error);
      }
    },
    onSet: undefined,
  };
  const { get, set, blank, fill, write, forget } = generateAccess(fields, helpers);

  function index(field: string, slot: Slot) {
    const [known, row] = [indexes.get(field), get(slot.id)];
    if (!known || !row) return;
    const key = known.keyOf(row[field]);
    known.ids.set(key, (known.ids.get(key) ?? new Set<string>()).add(slot.id));
  }

  function remove(id: string) {
    const slot = helpers.open(id);
    if (!slot.isChanged) changed.push(slot);
    [slot.exists, slot.isChanged] = [false, true];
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
      for (const slot of changed) index(field, slot);
      helpers.onSet = (slot) => indexes.forEach((_, field) => index(field, slot));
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
      squidNative.change(table, slot.id, slot.exists ? JSON.stringify(write(slot)) : undefined);
      slot.isChanged = false;
    }
    [changed.length, helpers.onSet] = [0, undefined];
    forget();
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
