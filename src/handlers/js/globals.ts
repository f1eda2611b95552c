// Takes away what would differ between two runs, and adds what libraries expect.

import { toHex } from "./abi";
import { storable, toJson } from "./values";

const global: any = globalThis;

function refuse(what: string, instead: string): () => never {
  return () => {
    throw new Error(`${what} would give another result in another run: use ${instead}`);
  };
}

Math.random = refuse("`Math.random`", "a hash of the event");
const now = refuse("the clock", "`event.blockTimestamp`");
for (const name of ["performance", "WeakRef", "FinalizationRegistry"]) delete global[name];

// Local time is UTC on every machine.
const dates: any = Date.prototype;
for (const part of ["FullYear", "Month", "Date", "Day", "Hours", "Minutes", "Seconds"]) {
  for (const verb of ["get", "set"]) dates[verb + part] = dates[`${verb}UTC${part}`];
}
for (const name of ["", "Date", "Time", "Locale", "LocaleDate", "LocaleTime"])
  dates[`to${name}String`] = dates.toISOString;
dates.getTimezoneOffset = () => 0;
const parse = Date.parse;
Date.parse = (text) => parse(/T[\d:.]+$/.test(text) ? `${text}Z` : text);
Date.now = now;
dates.constructor = global.Date = new Proxy(Date, {
  apply: now,
  construct(target, parts: [number, number], derived) {
    const [first] = parts as unknown[];
    const time =
      parts.length > 1 ? Date.UTC(...parts) : typeof first === "string" ? Date.parse(first) : first;
    return Reflect.construct(target, [(parts.length as number) === 0 ? now() : time], derived);
  },
});

global.TextEncoder = class {
  encode(text = ""): Uint8Array {
    return Uint8Array.from(squidNative.toUtf8(String(text).toWellFormed()));
  }
};

global.TextDecoder = class {
  decode(bytes: Uint8Array | ArrayBuffer = new Uint8Array()): string {
    return squidNative.fromUtf8(toHex(new Uint8Array(bytes)));
  }
};

function log(...values: unknown[]) {
  const words = values.map((value) =>
    typeof value === "object" && !(value instanceof Error) ? toJson(value) : String(value),
  );
  squidNative.log(
    storable(words.join(" "))
      .replace(/\p{Cc}/gu, " ")
      .slice(0, 2000)
      .toWellFormed(),
  );
}

global.console = { log, debug: log, info: log, warn: log, error: log };
