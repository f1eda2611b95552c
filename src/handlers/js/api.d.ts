declare module "squid" {
  export type Hex = `0x${string}`;
  export interface Tables {}
  export interface Objects {}
  export interface Entities {}
  export interface Indexed {}

  /** Runs a handler for each row of a table, in the order of the chain. */
  export function on<Name extends keyof Tables>(
    table: Name,
    handler: (context: Context<Tables[Name]>) => unknown,
  ): void;

  export interface Context<Event> {
    event: Event;
    db: Db;
    /** The chain's name in the manifest. */
    chain: string;
    /** A view call as of the end of the event's block. Several results are a list, and a revert is `null`. */
    read<Result = any>(call: {
      address: string;
      function: string;
      args?: unknown[];
    }): Result | null;
    /** Never throws. A `status` of 0 means that there was no answer. */
    fetch(url: string): { ok: boolean; status: number; text: string };
  }

  export type Db = {
    [Name in keyof Entities]: Rows<
      Entities[Name],
      Indexed[Name & keyof Indexed] & keyof Entities[Name]
    >;
  };

  export interface Rows<Row, Field extends keyof Row> {
    /** A copy: only `set` stores. */
    get(id: string): Row | undefined;
    set(row: Row): void;
    delete(id: string): void;
    /** By a relation, or a field with an index. The rows are in the order of their ids. */
    findBy<Name extends Field>(field: Name, value: NonNullable<Row[Name]>): Row[];
  }

  export function keccak256(data: string | Uint8Array): Hex;
  /** `types` is like `"address, uint256[]"`. */
  export function abiEncode(types: string, values: unknown[]): Hex;
  /** `null` where the data does not fit the types. */
  export function abiDecode(types: string, data: string): any[] | null;

  export type Numeric = BigDecimal | bigint | number | string;

  /** A decimal number with 34 significant digits, rounded half to even. */
  export class BigDecimal {
    constructor(value: Numeric);
    plus(other: Numeric): BigDecimal;
    minus(other: Numeric): BigDecimal;
    times(other: Numeric): BigDecimal;
    div(other: Numeric): BigDecimal;
    pow(exponent: number): BigDecimal;
    sqrt(): BigDecimal;
    neg(): BigDecimal;
    abs(): BigDecimal;
    compare(other: Numeric): number;
    eq(other: Numeric): boolean;
    gt(other: Numeric): boolean;
    lt(other: Numeric): boolean;
    /** Without its fraction. */
    toBigInt(): bigint;
    toNumber(): number;
    toString(): string;
  }
}
