# Balances and allowances of an ERC-20 token. `squid run` indexes it and serves GraphQL.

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

    range:
      from: ${FROM_BLOCK:-6_082_465}   # balances are right only from the token's first block
      to: ${TO_BLOCK:-}                # empty: follow the tip

    events:
      - table: transfers
        signature: Transfer(address indexed from, address indexed to, uint256 value)
        address: &token ${TOKEN:-0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48}   # USDC
        indexes: [from, to]
      - table: approvals
        signature: Approval(address indexed owner, address indexed spender, uint256 value)
        address: *token

    mappings:
      - mappings/balances.sql
      - mappings/allowances.sql
