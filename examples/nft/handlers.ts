import { type Db, on } from "squid";

const NOBODY = `0x${"00".repeat(20)}`;

on("transfers", ({ event, db, read, fetch }) => {
  const id = String(event.tokenId);
  const previous = db.Token.get(id);
  if (previous) count(db, previous.ownerId, -1);
  if (event.to === NOBODY) return db.Token.delete(id);
  count(db, event.to, 1);

  // Collections often reveal their URIs after the mint, so each transfer asks. A URL is fetched only once.
  const uri = read<string>({ address: event.address, function: "tokenURI(uint256) returns (string)", args: [event.tokenId] });
  const page = uri ? fetch(uri) : null;
  db.Token.set({ id, ownerId: event.to, uri, ...metadata(page?.ok ? page.text : "") });
});

function count(db: Db, id: string, change: number) {
  db.Owner.set({ id, tokenCount: (db.Owner.get(id)?.tokenCount ?? 0) + change });
}

/** The page is a stranger's: it may not be JSON, and any part of it may be of any type. */
function metadata(page: string) {
  const json = parse(page);
  const attributes: any[] = Array.isArray(json?.attributes) ? json.attributes : [];
  const traits = attributes.flatMap((attribute) => {
    const value = text(attribute?.value);
    return value === null ? [] : [{ name: text(attribute.trait_type), value }];
  });
  return { name: text(json?.name), description: text(json?.description), image: text(json?.image), traits };
}

function parse(page: string): any {
  try {
    return JSON.parse(page);
  } catch {
    return null;
  }
}

function text(value: unknown): string | null {
  return ["string", "number", "boolean"].includes(typeof value) ? String(value) : null;
}
