# The tree of names in the ENS registry, by handlers. Put a node's RPC_URL in .env, then `squid run`.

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
      - type: rpc   # stands in for the Portal
        url: ${RPC_URL}

    range:
      from: ${FROM_BLOCK:-9_380_380}   # the registry's first block
      to: ${TO_BLOCK:-}                # empty: follow the tip

    events:
      - table: new_owners
        signature: NewOwner(bytes32 indexed node, bytes32 indexed label, address owner)
        address: &registry ${REGISTRY:-0x00000000000C2E074eC69A0dFb2997BA6C7d2e1e}
      - table: transfers
        signature: Transfer(bytes32 indexed node, address owner)
        address: *registry
      - table: new_resolvers
        signature: NewResolver(bytes32 indexed node, address resolver)
        address: *registry

    handlers: handlers.ts
