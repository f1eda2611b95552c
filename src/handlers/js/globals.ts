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
for (const name of Object.getOwnPropertyNames(dates).filter((name) => /^.etUTC/.test(name))) {
  dates[name.replace("UTC", "")] = dates[name];
}
delete dates.getYear;
delete dates.setYear;
for (const name of ["", "Date", "Time", "Locale", "LocaleDate", "LocaleTime"])
  dates[`to${name}String`] = dates.toISOString;
dates.getTimezoneOffset = () => 0;
const parse = Date.parse;
Date.parse = (given) => {
  const text = String(given).trim();
  const isAbsolute = /^[+-]?\d+(-\d\d){0,2}$|Z$|GMT|UTC?|\b[ECMP][SD]T\b|:.*[+-]\d/i.test(text);
  return parse(isAbsolute ? text : /\dT\d/.test(text) ? `${text}Z` : `${text} UTC`);
};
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
