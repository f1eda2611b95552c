# USDC transfers on Ethereum. Run it with: squid process --manifest squid.example.yaml

database:
  url: ${DATABASE_URL:-}   # empty: an embedded Postgres under .squid/

chains:
  eth:
    sources:   # in order of preference
      - type: portal
        name: portal
        url: ${PORTAL_URL:-https://portal.sqd.dev/datasets/ethereum-mainnet}
      # Used while the Portal is down. This public node refuses old blocks without a token, so it is good for the tip.
      # To cover history too, set RPC_URL to a node that has it.
      - type: rpc
        name: standby
        url: ${RPC_URL:-https://ethereum-rpc.publicnode.com}
        network: ethereum-mainnet

    range:
      from: ${FROM_BLOCK:-6_082_465}   # the block that deployed USDC

    events:
      - table: transfers
        signature: Transfer(address indexed from, address indexed to, uint256 value)
        address: 0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48
