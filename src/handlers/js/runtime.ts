// What `engine.rs` calls: it gives each row to its handlers, and hands over what they have changed.

import "./globals";
import { read } from "./abi";
import { openEntity } from "./entities";
import { type Codec, recordCodec, storable } from "./values";

type Handler = (context: object) => unknown;

/** Past this, all rows are dropped after a pass. */
const MOST_BYTES = 96 << 20;

const entities = Object.entries(squidLayout.entities).map(([name, entity]) => ({
  name,
  ...openEntity(name, entity, (id) => deleteOwned(name, id)),
}));
const unknownEntities = new Proxy(
  {},
  {
    get(plain, name) {
      if (typeof name !== "string" || !/^[A-Z]/.test(name)) return Reflect.get(plain, name);
      const known = entities.map((entity) => entity.name).join(", ");
      throw new Error(`\`db\` has no entity ${name}: those that no mapping writes are ${known}`);
    },
  },
);
const db = Object.fromEntries(entities.map(({ name, rows }) => [name, rows]));
Object.freeze(Object.setPrototypeOf(db, unknownEntities));
/** In the order of their first handlers. */
const tables: { name: string; codec: Codec; handlers: Handler[] }[] = [];
/** All events share it, so nothing but its event can change. */
let context: { event: unknown } | undefined;

function deleteOwned(owner: string, id: string): void {
  for (const { name, rows } of entities) {
    for (const [field] of squidLayout.entities[name].owners.filter(
      ([, entity]) => entity === owner,
    )) {
      for (const row of rows.findBy(field, id)) rows.delete(row.id);
    }
  }
}

export function on(name: string, handler: Handler) {
  if (context) throw new Error("call `on` at the top of a module, and not in a handler");
  if (typeof handler !== "function") throw new Error("`on` takes a table's name and a function");
  if (!Object.hasOwn(squidLayout.tables, name)) {
    throw new Error(
      `the chain has no table \`${name}\`: it has ${Object.keys(squidLayout.tables).join(", ")}`,
    );
  }
  const columns = squidLayout.tables[name].map((column, at) => ({ ...column, key: String(at) }));
  const known = tables.find((table) => table.name === name);
  if (known) known.handlers.push(handler);
  else tables.push({ name, codec: recordCodec(columns), handlers: [handler] });
}

export function handledTables(): string[] {
  return tables.map((table) => table.name);
}

function fetch(url: unknown): object {
  return JSON.parse(
    squidNative.page(storable(String(url))) ?? '{"ok": false, "status": 0, "text": ""}',
  );
}

function contextOf(chain: unknown) {
  const made = Object.seal({ event: undefined, db, chain, read, fetch });
  for (const key of ["db", "chain", "read", "fetch"])
    Object.defineProperty(made, key, { writable: false });
  return made;
}

/** Returns a promise if a handler has. */
export function dispatch(at: number, cells: unknown[], first = 0): unknown {
  context ??= contextOf(cells[0]);
  const { codec, handlers } = tables[at];
  for (let next = first; next < handlers.length; next++) {
    context.event = codec.read(cells);
    const returned = handlers[next](context);
    if (returned !== undefined && returned instanceof Promise)
      return returned.then(() => dispatch(at, cells, next + 1));
  }
  return undefined;
}

export function changedBytes(): number {
  return entities.reduce((sum, entity) => sum + entity.changedBytes(), 0);
}

export function flush() {
  const isFull = entities.reduce((sum, entity) => sum + entity.heldBytes(), 0) > MOST_BYTES;
  for (const entity of entities) entity.flush(isFull);
}
