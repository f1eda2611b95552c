import { abiEncode, type Db, type Entities, keccak256, on } from "squid";

const ROOT = `0x${"00".repeat(32)}`;
const NOBODY = `0x${"00".repeat(20)}`;

/** The registry tells only the hashes of labels. Add those that you want to see spelt out. */
const LABELS = new Map(["eth", "reverse", "addr"].map((label) => [keccak256(new TextEncoder().encode(label)), label]));

// `node` is the parent here. The event also comes each time that the parent's owner reassigns the child.
on("new_owners", ({ event, db }) => {
  const parent = domain(db, event.node);
  const child = domain(db, keccak256(abiEncode("bytes32, bytes32", [event.node, event.label])));
  if (!child.parentId) db.Domain.set({ ...parent, subdomainCount: parent.subdomainCount + 1 });

  const label = LABELS.get(event.label) ?? `[${event.label.slice(2)}]`;
  const name = parent.id === ROOT ? label : parent.name && `${label}.${parent.name}`;
  db.Domain.set({ ...child, name, labelHash: event.label, parentId: parent.id, owner: somebody(event.owner) });
});

on("transfers", ({ event, db }) => {
  db.Domain.set({ ...domain(db, event.node), owner: somebody(event.owner) });
});

on("new_resolvers", ({ event, db }) => {
  db.Domain.set({ ...domain(db, event.node), resolver: somebody(event.resolver) });
});

function domain(db: Db, id: string): Entities["Domain"] {
  return db.Domain.get(id) ?? { id, name: id === ROOT ? "" : null, subdomainCount: 0 };
}

function somebody(address: string): string | null {
  return address === NOBODY ? null : address;
}
