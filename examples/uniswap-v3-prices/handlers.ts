import { BigDecimal, type Context, type Db, type Entities, on, type Tables } from "squid";

type Pool = Entities["Pool"];

const ZERO = new BigDecimal(0);
const FIVE_TO_192 = 5n ** 192n;
const TICK_RATIO = new BigDecimal("1.0001");

on("pool_creations", ({ event, db, read }) => {
  for (const address of [event.token0, event.token1]) {
    if (db.Token.get(address)) continue;
    db.Token.set({
      id: address,
      symbol: read<string>({ address, function: "symbol() returns (string)" }),
      decimals: read<number>({ address, function: "decimals() returns (uint8)" }),
    });
  }
  db.Pool.set({ id: event.pool, token0Id: event.token0, token1Id: event.token1, fee: event.fee, liquidity: 0n });
});

on("initializations", ({ event, db }) => {
  const pool = db.Pool.get(event.address)!;
  db.Pool.set({ ...pool, tick: event.tick, price: priceAt(event.sqrtPriceX96, decimalsOf(db, pool)) });
});

on("mints", (context) => changePosition(context, context.event.amount));
on("burns", (context) => changePosition(context, -context.event.amount));

on("swaps", ({ event, db }) => {
  const pool = db.Pool.get(event.address)!;
  const decimals = decimalsOf(db, pool);
  const price = priceAt(event.sqrtPriceX96, decimals);
  db.Pool.set({ ...pool, price, tick: event.tick, liquidity: event.liquidity });

  const date = event.blockTimestamp.toISOString().slice(0, 10);
  const id = `${pool.id}:${date}`;
  const open = pool.price ?? price;
  const day = db.PoolDay.get(id) ?? { open, high: open, low: open, volume0: ZERO, volume1: ZERO, swapCount: 0 };
  db.PoolDay.set({
    id,
    poolId: pool.id,
    day: new Date(date),
    open: day.open,
    high: price.gt(day.high) ? price : day.high,
    low: price.lt(day.low) ? price : day.low,
    close: price,
    volume0: day.volume0.plus(volume(event.amount0, decimals[0])),
    volume1: day.volume1.plus(volume(event.amount1, decimals[1])),
    swapCount: day.swapCount + 1,
  });
});

/** A position's liquidity counts from its lower tick up to, and not at, its upper one. */
function changePosition({ event, db }: Context<Tables["mints" | "burns"]>, change: bigint) {
  const pool = db.Pool.get(event.address)!;
  changeTick(db, pool, event.tickLower, change, change);
  changeTick(db, pool, event.tickUpper, change, -change);
  if (pool.tick != null && event.tickLower <= pool.tick && pool.tick < event.tickUpper) {
    db.Pool.set({ ...pool, liquidity: pool.liquidity + change });
  }
}

function changeTick(db: Db, pool: Pool, index: number, gross: bigint, net: bigint) {
  const id = `${pool.id}:${index}`;
  const tick = db.Tick.get(id);
  const liquidityGross = (tick?.liquidityGross ?? 0n) + gross;
  if (liquidityGross === 0n) return db.Tick.delete(id);
  const price = tick?.price ?? inWholeTokens(TICK_RATIO.pow(index), decimalsOf(db, pool));
  db.Tick.set({ id, poolId: pool.id, index, price, liquidityGross, liquidityNet: (tick?.liquidityNet ?? 0n) + net });
}

function decimalsOf(db: Db, pool: Pool): number[] {
  return [pool.token0Id, pool.token1Id].map((id) => db.Token.get(id)?.decimals ?? 0);
}

/** A pool keeps the square root of its price, with 96 binary places. 2^-192 is 5^192 * 10^-192, so this rounds only once. */
function priceAt(sqrtPriceX96: bigint, decimals: number[]): BigDecimal {
  return inWholeTokens(new BigDecimal(`${sqrtPriceX96 ** 2n * FIVE_TO_192}e-192`), decimals);
}

function inWholeTokens(price: BigDecimal, [decimals0, decimals1]: number[]): BigDecimal {
  return price.times(`1e${decimals0 - decimals1}`);
}

function volume(amount: bigint, decimals: number): BigDecimal {
  return new BigDecimal(`${amount < 0n ? -amount : amount}e-${decimals}`);
}
