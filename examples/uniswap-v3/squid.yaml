# Uniswap V3 pools, their swaps and their tokens. Put an archive node's RPC_URL in .env, then `squid run`.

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
      from: ${FROM_BLOCK:-12_369_621}   # of the swaps
      to: ${TO_BLOCK:-}                 # empty: follow the tip

    events:
      - table: pool_creations
        signature: PoolCreated(address indexed token0, address indexed token1, uint24 indexed fee, int24 tickSpacing, address pool)
        address: ${FACTORY:-0x1F98431c8aD98523631AE4a59f267346ea31F984}
        range:
          from: ${FACTORY_BLOCK:-12_369_621}
      - table: swaps
        signature: Swap(address indexed sender, address indexed recipient, int256 amount0, int256 amount1, uint160 sqrtPriceX96, uint128 liquidity, int24 tick)
        factory: {table: pool_creations, column: pool}
        indexes: [[address, block_number]]

    reads:
      - table: token_details
        for:
          - {table: pool_creations, column: token0}
          - {table: pool_creations, column: token1}
        functions:
          - symbol() returns (string)
          - decimals() returns (uint8)

    mappings:
      - mappings/pools.sql
      - mappings/swaps.sql
