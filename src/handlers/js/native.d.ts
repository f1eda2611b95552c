/** The functions of `native.rs`. Those that may lack an answer note the question for the next run. */
declare const squidNative: {
  /** JSON, which is `null` where there is no such row. */
  row(table: string, id: string): string | undefined;
  find(table: string, column: string, value: string): string[];
  change(table: string, id: string, row: string | undefined): void;
  page(url: string): string | undefined;
  call(to: string, data: string): string | undefined;
  log(line: string): void;
  describe(signature: string): string;
  encode(signature: string, values: string): string;
  decode(signature: string, data: string): unknown[] | undefined;
  decimal(operation: string, left: string, right: string): string;
  keccak(hex: string): `0x${string}`;
  fromUtf8(hex: string): string;
  countKeys(row: object): number;
  toUtf8(text: string): number[];
};

declare const squidLayout: import("./layout").Layout;
