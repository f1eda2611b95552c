# A root of 2 * 2^96 is a price of 4 in the smallest units, and token0 has two more decimals.
given:
  - block: 1
    pool_creations: {token0: &token0 0xaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, token1: &token1 0xbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb, fee: 500, pool: &pool 0xcccccccccccccccccccccccccccccccccccccccc}
    token_details:
      - {address: *token0, symbol: A, decimals: 8}
      - {address: *token1, symbol: B, decimals: 6}
  - {block: 2, swaps: {address: *pool, amount0: 10, amount1: -40, sqrtPriceX96: 0x1000000000000000000000000}}
  - {block: 3, swaps: {address: *pool, amount0: -1, amount1: 4, sqrtPriceX96: 0x2000000000000000000000000}}

expect:
  Pool:
    - {id: eth-0xcccccccccccccccccccccccccccccccccccccccc, swapCount: 2, price: 400}
  PoolDay:
    - {id: eth-0xcccccccccccccccccccccccccccccccccccccccc-1970-01-01, volume0: 11, volume1: 44}
