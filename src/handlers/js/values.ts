// How each type is checked when a handler gives it, and how it is stored as JSON.

import { BigDecimal } from "./decimal";
import type { Member, Scalar } from "./layout";

export type Row = Record<string, any>;

export interface Codec {
  /** A copy of the value as it would be read back. Throws a `Misfit`. */
  take(value: any): unknown;
  read(json: any): unknown;
  write(value: any): unknown;
}

/** Without the guard of `globals.ts`, which is slow. */
const PlainDate = Date;

export class Misfit extends Error {
  path = "";
}

export function toJson(value: unknown): string {
  return JSON.stringify(value, (_, part) => (typeof part === "bigint" ? String(part) : part));
}

function refuse(wanted: string, value: unknown): never {
  if (value === undefined || value === null) throw new Misfit(`is missing: it takes ${wanted}`);
  throw new Misfit(`takes ${wanted}, and not the ${typeof value} ${toJson(value)?.slice(0, 80)}`);
}

/** Postgres holds neither NUL nor half of a surrogate pair. */
export function storable(text: string): string {
  return (text.includes("\0") ? text.replaceAll("\0", "\ufffd") : text).toWellFormed();
}

/** With its keys in order, because Postgres does not keep theirs. */
function plainJson(value: any): unknown {
  if (typeof value === "string") return storable(value);
  if (Array.isArray(value)) return value.map(plainJson);
  if (typeof value !== "object" || value === null) return value;
  const keys = Object.keys(value).sort();
  return Object.fromEntries(keys.map((key) => [storable(key), plainJson(value[key])]));
}

export const same = (value: unknown) => value;

function hex(value: unknown): string {
  return typeof value === "string" && /^0x([0-9a-f]{2})*$/i.test(value)
    ? value.toLowerCase()
    : refuse("0x hex", value);
}

function isInt8(value: unknown): boolean {
  return typeof value === "bigint" && value >= -(2n ** 63n) && value < 2n ** 63n;
}

function time(value: unknown): Date {
  const year = value instanceof PlainDate ? value.getUTCFullYear() : 0;
  return year >= 1 && year <= 9999
    ? new PlainDate(value as Date)
    : refuse("a Date in the years 1 to 9999", value);
}

const SCALARS: Record<Scalar, Codec> = {
  text: {
    take: (it) => (typeof it === "string" ? storable(it) : refuse("a string", it)),
    read: same,
    write: same,
  },
  hex: { take: hex, read: same, write: same },
  bytea: { take: hex, read: (json) => `0${json.slice(1)}`, write: (it) => `\\${it.slice(1)}` },
  int: {
    take: (it) =>
      typeof it === "number" && (it | 0) === it ? it | 0 : refuse("a whole number of 32 bits", it),
    read: Number,
    write: same,
  },
  float: {
    take: (it) => (Number.isFinite(it) ? it + 0 : refuse("a finite number", it)),
    read: Number,
    write: same,
  },
  bool: {
    take: (it) => (typeof it === "boolean" ? it : refuse("a boolean", it)),
    read: same,
    write: same,
  },
  bigInt: {
    take: (it) => (typeof it === "bigint" ? it : refuse("a bigint", it)),
    read: BigInt,
    write: String,
  },
  int8: {
    take: (it) => (isInt8(it) ? it : refuse("a bigint of 64 bits", it)),
    read: BigInt,
    write: String,
  },
  digits: {
    take: (it) =>
      typeof it === "string" && /^(0|-?[1-9]\d*)$/.test(it) && isInt8(BigInt(it))
        ? it
        : refuse("a whole number of 64 bits as a string", it),
    read: same,
    write: same,
  },
  bigDecimal: {
    take: (it) => (it instanceof BigDecimal ? it : refuse("a BigDecimal", it)),
    read: (json) => new BigDecimal(json),
    write: String,
  },
  jsonList: { take: jsonItems, read: plainJson, write: arrayLiteral },
  time: { take: time, read: (json) => new PlainDate(json), write: (it) => it.toISOString() },
  json: {
    take: (it) => plainJson(JSON.parse(toJson(it ?? refuse("JSON", it)))),
    read: plainJson,
    write: same,
  },
};

function jsonItems(list: unknown): unknown[] {
  return Array.isArray(list) ? (SCALARS.json.take(list) as unknown[]) : refuse("a list", list);
}

/** As an array's literal, because Postgres would take lists in a JSON list for further dimensions. */
function arrayLiteral(items: unknown[]): string {
  return `{${items.map((item) => (item === null ? "NULL" : toJson(toJson(item))))}}`;
}

export function codecOf(member: Member): Codec {
  const { take, read, write } = requiredCodec(member);
  if (!member.nullable) return { take, read, write };
  const orNull = (convert: (value: unknown) => unknown) => (it: unknown) =>
    it === null || it === undefined ? null : convert(it);
  return { take: orNull(take), read: orNull(read), write: orNull(write) };
}

function requiredCodec({ type }: Member): Codec {
  switch (type.kind) {
    case "enum":
      return {
        take: (it) => (type.of.includes(it) ? it : refuse(type.of.join(" or "), it)),
        read: same,
        write: same,
      };
    case "list": {
      const item = codecOf(type.of);
      return {
        take: (it) =>
          Array.isArray(it) ? Array.from(it, (one) => item.take(one)) : refuse("a list", it),
        read: (json) => json.map((one: unknown) => item.read(one)),
        write: (it) => it.map((one: unknown) => item.write(one)),
      };
    }
    case "struct":
      return recordCodec(type.of);
    case "object":
      return eachWay((way, it) => objectCodec(type.of)[way](it));
    case "union":
      return eachWay((way, it) => {
        const { isTypeOf, ...rest } = type.of.includes(it?.isTypeOf)
          ? it
          : refuse(`an \`isTypeOf\` of ${type.of.join(" or ")}`, it);
        return { isTypeOf, ...(objectCodec(isTypeOf)[way](rest) as Row) };
      });
    default:
      return SCALARS[type.kind];
  }
}

function eachWay(convert: (way: keyof Codec, value: any) => unknown): Codec {
  return {
    take: (it) => convert("take", it),
    read: (it) => convert("read", it),
    write: (it) => convert("write", it),
  };
}

const objects = new Map<string, Codec>();

/** Made when it is first used, because a type may hold itself. */
function objectCodec(name: string): Codec {
  const codec = objects.get(name) ?? recordCodec(squidLayout.objects[name]);
  objects.set(name, codec);
  return codec;
}

/** QuickJS is fastest with a plain name or a number. */
export function accessor(key: string): string {
  if (/^[a-z]\w*$/i.test(key)) return `.${key}`;
  return `[${/^(0|[1-9]\d{0,8})$/.test(key) ? key : toJson(key)}]`;
}

const shapes: object[] = [];

/** QuickJS makes an object faster while others live that have its first key, its first two, and so on. */
function keepShape(keys: string[]) {
  for (let count = 1; count <= Math.min(keys.length, 32); count++)
    shapes.push(Object.fromEntries(keys.slice(0, count).map((key) => [key, 0])));
}

export function recordCodec(members: Member[]): Codec {
  const codecs = members.map(codecOf);
  const names = members.map(({ name }) => name);
  keepShape(names);
  // Generated, because QuickJS runs an object literal several times as fast as a loop.
  const converter = (way: keyof Codec, from: "name" | "key", to: "name" | "key") => {
    const entry = (member: Member, at: number) =>
      `${toJson(member[to])}: ${codecs[at][way] === same ? "" : `f${at}`}(it${accessor(member[from])})`;
    const make = new Function(
      ...members.map((_, at) => `f${at}`),
      `return (it) => ({${members.map(entry)}})`,
    );
    return make(...codecs.map((codec) => codec[way]));
  };
  return {
    take(row) {
      if (typeof row !== "object" || row === null || Array.isArray(row)) refuse("an object", row);
      const unknown = Object.keys(row).find((name) => !names.includes(name));
      if (unknown !== undefined)
        throw new Misfit(`has no field \`${unknown}\`: it has ${names.join(", ")}`);
      return Object.fromEntries(
        names.map((name, at) => [name, takeField(name, codecs[at], row[name])]),
      );
    },
    read: converter("read", "key", "name"),
    write: converter("write", "name", "key"),
  };
}

export function takeField(name: string, codec: Codec, value: unknown): unknown {
  try {
    return codec.take(value);
  } catch (error) {
    if (error instanceof Misfit) error.path = `.${name}${error.path}`;
    throw error;
  }
}
