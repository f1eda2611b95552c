# Sends large USDC transfers to receiver.py. Put HOOK_SECRET in .env, and give it to the receiver too.
chains:
  eth:
    sources:
      - type: portal
        url: ${PORTAL_URL:-https://portal.sqd.dev/datasets/ethereum-mainnet}
    range:
      from: ${FROM_BLOCK:-latest}
    events:
      - table: transfers
        signature: Transfer(address indexed from, address indexed to, uint256 value)
        address: 0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48
    streams:
      - name: large
        url: ${HOOK_URL:-http://127.0.0.1:8080}
        secret: ${HOOK_SECRET}
        tables: [transfers]
        where: {value: {gte: 1_000_000_000}}
        from: 0
