// The functions of an entity that run at every event. They are generated, and keep a row's fields flat in its slot, because
// in QuickJS each call, loop and further object costs as much as a handler's own work.

import type { Member } from "./layout";
import { accessor, codecOf, type Row, same, toJson } from "./values";

/** A handler could change values of these kinds in place. */
const MUTABLE = ["time", "json", "jsonList", "list", "struct", "object", "union"];
const isFixed = (field: Member) => !MUTABLE.includes(field.type.kind);

/** A row by its id, with a key for each field. `exists` is undefined until it is looked at. */
export interface Slot {
  id: string;
  exists: boolean | undefined;
  isChanged: boolean;
}

/** The rare cases. */
export interface Helpers {
  slots: Map<string, Slot>;
  changed: Slot[];
  /** For an id that has no slot yet. */
  open(id: unknown): Slot;
  load(slot: Slot): void;
  /** Throws what is wrong with a row, if anything. */
  explain(row: unknown): void;
  /** Set while `findBy` wants to hear of each `set`. */
  onSet?: (slot: Slot) => void;
}

export interface Access {
  get(id: string): Row | undefined;
  set(row: Row): void;
  blank(id: string): Slot;
  /** From stored JSON, and back. */
  fill(slot: Slot, json: Row): void;
  write(slot: Slot): Row;
  /** For when slots are dropped. */
  forget(): void;
}

export function generateAccess(fields: Member[], helpers: Helpers): Access {
  const each = (source: (field: Member, at: number) => string, separator = "") =>
    fields.map(source).filter(Boolean).join(separator);
  const others = (source: (field: Member, at: number) => string) =>
    each((field, at) => (field.name === "id" ? "" : source(field, at)));
  const held = (field: Member, at: number) => (field.name === "id" ? "slot.id" : `slot.f${at}`);
  const id = `v${fields.findIndex((field) => field.name === "id")}`;
  // A `set` often follows a `get` of the same row.
  const find = (key: string) =>
    `${key} === lastId ? last : ((last = slots.get(${key}) ?? open(${key})), (lastId = ${key}), last)`;
  // What the slot has was checked before.
  const taken = (field: Member, at: number) => {
    if (field.type.kind === "bigInt")
      return `typeof v${at} === "bigint" ? v${at} : take${at}(v${at})`;
    return `${isFixed(field) ? `v${at} === slot.f${at} ? slot.f${at} : ` : ""}take${at}(v${at})`;
  };
  const codecs = fields.map(codecOf);
  const converter = (way: "read" | "write", at: number) =>
    codecs[at][way] === same ? "" : way + at;
  const source = `
    const { slots, changed, open, load, explain } = helpers;
    ${each((_, at) => `const { take: take${at}, read: read${at}, write: write${at} } = codecs[${at}];`)}
    const none = Symbol(), { countKeys } = squidNative;
    let lastId = none, last;
    return {
      get(id) {
        const slot = ${find("id")};
        if (slot.exists === undefined) load(slot);
        if (!slot.exists) return undefined;
        return {${each((it, at) => `${toJson(it.name)}: ${isFixed(it) ? "" : `take${at}`}(${held(it, at)})`, ",")}};
      },
      set(row) {
        let slot;
        try {
          ${each((it, at) => `let v${at} = row${accessor(it.name)};`)}
          // A row with as many keys as it has known fields has no other. A required one is checked below.
          if (countKeys(row) !== ${each((it, at) => (it.nullable ? `(v${at} !== undefined)` : "1"), "+")}) explain(row);
          slot = ${find(id)};
          ${others((it, at) => `v${at} = ${taken(it, at)};`)}
          ${others((_, at) => `slot.f${at} = v${at};`) || "if (slot.exists) return;"}
        } catch (error) {
          explain(row);
          throw error;
        }
        slot.exists = true;
        if (!slot.isChanged) changed.push(slot);
        slot.isChanged = true;
        helpers.onSet?.(slot);
      },
      blank: (id) => ({ id, exists: undefined, isChanged: false, ${others((_, at) => `f${at}: none,`)} }),
      fill(slot, json) { ${others((it, at) => `slot.f${at} = ${converter("read", at)}(json${accessor(it.key)});`)} },
      write: (slot) => ({${each((it, at) => `${toJson(it.key)}: ${converter("write", at)}(${held(it, at)})`, ",")}}),
      forget() { lastId = none; },
    };`;
  return new Function("helpers", "codecs", source)(helpers, codecs);
}
