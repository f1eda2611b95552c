# A root of 2^96 is a price of 1 in the smallest units, and token0 has two more decimals.
given:
  - block: 1
    pool_creations: {token0: &token0 0xaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, token1: &token1 0xbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb, fee: 500, pool: &pool 0xcccccccccccccccccccccccccccccccccccccccc}
    initializations: {address: *pool, sqrtPriceX96: 0x1000000000000000000000000}
    mints: {address: *pool, tickLower: -10, tickUpper: 10, amount: 7}
  - {block: 2, swaps: {address: *pool, amount0: -300, amount1: 5, sqrtPriceX96: 0x2000000000000000000000000}}
  - {block: 3, swaps: {address: *pool, amount0: 50, amount1: -1, sqrtPriceX96: 0x800000000000000000000000}}

reads:
  - {address: *token0, function: symbol() returns (string), returns: A}
  - {address: *token0, function: decimals() returns (uint8), returns: 2}
  - {address: *token1, function: symbol() returns (string), returns: null}
  - {address: *token1, function: decimals() returns (uint8), returns: null}

expect:
  Tick:
    - {id: "0xcccccccccccccccccccccccccccccccccccccccc:10", liquidityGross: 7, liquidityNet: -7}
  PoolDay:
    - {id: "0xcccccccccccccccccccccccccccccccccccccccc:1970-01-01", open: 100, high: 400, low: 25, close: 25, volume0: 3.5, volume1: 6}
