// `BigDecimal`, whose arithmetic is in `decimal.rs`.

type Numeric = BigDecimal | bigint | number | string;

const ROUNDED = Symbol();
const calculate = squidNative.decimal;

export class BigDecimal {
  readonly #text: string;

  constructor(value: Numeric, mark?: symbol) {
    this.#text = mark === ROUNDED ? (value as string) : calculate("plus", String(value), "0");
  }

  #textOf(other: Numeric): string {
    return other instanceof BigDecimal ? other.#text : String(other);
  }

  #apply(operation: string, other: Numeric): BigDecimal {
    return new BigDecimal(calculate(operation, this.#text, this.#textOf(other)), ROUNDED);
  }

  plus(other: Numeric): BigDecimal {
    return this.#apply("plus", other);
  }

  minus(other: Numeric): BigDecimal {
    return this.#apply("minus", other);
  }

  times(other: Numeric): BigDecimal {
    return this.#apply("times", other);
  }

  div(other: Numeric): BigDecimal {
    return this.#apply("div", other);
  }

  pow(exponent: number): BigDecimal {
    return this.#apply("pow", exponent);
  }

  sqrt(): BigDecimal {
    return this.#apply("sqrt", 0);
  }

  neg(): BigDecimal {
    return this.times(-1);
  }

  abs(): BigDecimal {
    return this.lt(0) ? this.neg() : this;
  }

  compare(other: Numeric): number {
    return Number(calculate("compare", this.#text, this.#textOf(other)));
  }

  eq(other: Numeric): boolean {
    return this.compare(other) === 0;
  }

  gt(other: Numeric): boolean {
    return this.compare(other) > 0;
  }

  lt(other: Numeric): boolean {
    return this.compare(other) < 0;
  }

  toBigInt(): bigint {
    return BigInt(this.#text.replace(/\..*/, ""));
  }

  toNumber(): number {
    return Number(this.#text);
  }

  toString(): string {
    return this.#text;
  }

  toJSON(): string {
    return this.#text;
  }

  /** `a < b` would compare text, and `a + b` would join it. */
  valueOf(): never {
    throw new Error("operators do not work on a BigDecimal: use `plus`, `lt` and the like");
  }
}
