// Hashes, ABI coding and `read`.

import type { Type } from "./layout";
import { type Codec, codecOf } from "./values";

const signatures = new Map<string, { selector: string; outputs: Codec[] }>();

function describe(signature: string) {
  let known = signatures.get(signature);
  if (!known) {
    const { selector, outputs }: { selector: string; outputs: Type[] } = JSON.parse(
      squidNative.describe(signature),
    );
    known = {
      selector,
      outputs: outputs.map((type) => codecOf({ name: "", key: "", type, nullable: false })),
    };
    signatures.set(signature, known);
  }
  return known;
}

function decode(signature: string, data: string | undefined): unknown[] | null {
  const { outputs } = describe(signature);
  const cells = data && squidNative.decode(signature, data);
  return cells ? outputs.map((output, at) => output.read(cells[at])) : null;
}

export function toHex(bytes: Uint8Array): string {
  return `0x${Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

function argumentsOf(values: unknown[]): string {
  return JSON.stringify(values, (_, part) => {
    if (typeof part === "number" && !Number.isSafeInteger(part))
      throw new Error(`${part} is no exact integer: pass a bigint`);
    return part instanceof Uint8Array
      ? toHex(part)
      : typeof part === "bigint"
        ? String(part)
        : part;
  });
}

export function keccak256(data: string | Uint8Array): string {
  if (typeof data !== "string") return squidNative.keccak(toHex(data));
  if (data.startsWith("0x")) return squidNative.keccak(data);
  throw new Error(
    "`keccak256` takes bytes or 0x hex: for text, pass `new TextEncoder().encode(text)`",
  );
}

export function abiEncode(types: string, values: unknown[]): string {
  return `0x${squidNative.encode(`f(${types})`, argumentsOf(values))}`;
}

export function abiDecode(types: string, data: string): unknown[] | null {
  return decode(`f() returns (${types})`, data);
}

export function read(call: { address: string; function: string; args?: unknown[] }): unknown {
  const { selector, outputs } = describe(call.function);
  if (outputs.length === 0)
    throw new Error("say what it returns, like `symbol() returns (string)`");
  const data = selector + squidNative.encode(call.function, argumentsOf(call.args ?? []));
  const results = decode(call.function, squidNative.call(call.address, data));
  return results?.length === 1 ? results[0] : results;
}
