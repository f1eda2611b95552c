# Uniswap V3 prices, ticks and daily data, by handlers. Put an archive node's RPC_URL in .env, then `squid run`.

database:
  url: ${DATABASE_URL:-}   # empty: an embedded Postgres under .squid/

entities: schema.graphql

api:
  port: ${API_PORT:-4350}

chains:
  eth:
    sources:
      - type: portal
        url: ${PORTAL_URL:-https://portal.sqd.dev/datasets/ethereum-mainnet}
      - type: rpc   # makes the reads, and stands in for the Portal
        url: ${RPC_URL}

    range:
      from: ${FROM_BLOCK:-12_369_621}   # the factory's first block
      to: ${TO_BLOCK:-}                 # empty: follow the tip

    events:
      - table: pool_creations
        signature: PoolCreated(address indexed token0, address indexed token1, uint24 indexed fee, int24 tickSpacing, address pool)
        address: ${FACTORY:-0x1F98431c8aD98523631AE4a59f267346ea31F984}
      - table: initializations
        signature: Initialize(uint160 sqrtPriceX96, int24 tick)
        factory: &pools {table: pool_creations, column: pool}
      - table: mints
        signature: Mint(address sender, address indexed owner, int24 indexed tickLower, int24 indexed tickUpper, uint128 amount, uint256 amount0, uint256 amount1)
        factory: *pools
      - table: burns
        signature: Burn(address indexed owner, int24 indexed tickLower, int24 indexed tickUpper, uint128 amount, uint256 amount0, uint256 amount1)
        factory: *pools
      - table: swaps
        signature: Swap(address indexed sender, address indexed recipient, int256 amount0, int256 amount1, uint160 sqrtPriceX96, uint128 liquidity, int24 tick)
        factory: *pools

    handlers: handlers.ts
